"""Thought and calls that an endpoint has left in a reply's text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.serving.chat import Call
from inhouse.serving.endpoint.inline_thought import ThoughtSplitter, split_unopened
from inhouse.serving.endpoint.text_calls import split_calls
from tests.serving.examples import READ, READ_A

BARE = '{"name": "read", "arguments": {"path": "a.py"}}'
HERMES = f"<tool_call>\n{BARE}\n</tool_call>"
XML = "<function=read>\n<parameter=path>\na.py\n</parameter>\n</function>"


@pytest.mark.parametrize(
    ("text", "words", "count"),
    [
        (HERMES, "", 1),
        (f"Let me look.\n\n{HERMES}\n{HERMES}\n", "Let me look.", 2),
        (f"Let me look. <tool_call>{BARE}", "Let me look.", 1),
        (f"<tool_call>\n{XML}\n</tool_call>", "", 1),
        (f"```sh\nls\n```\nNow:\n{XML}\n</tool_call>\n{XML}", "```sh\nls\n```\nNow:", 2),
        (XML.replace("\n", ""), "", 1),
        ("<tool_call>read<arg_key>path</arg_key><arg_value>a.py</arg_value></tool_call>", "", 1),
        (f"{BARE}\n{BARE}", "", 2),
        (f"[{BARE}]", "", 1),
        (f"```json\n{BARE}\n```", "", 1),
        (BARE.replace("arguments", "parameters"), "", 1),
    ],
)
def test_calls_that_end_a_text_are_read(text, words, count):
    assert split_calls(text, [READ]) == (words, [READ_A] * count)


@pytest.mark.parametrize(
    "text",
    [
        f"A call looks like this:\n```\n{HERMES}\n```",
        f"A call looks like this:\n{HERMES}\nThe server then parses it.",
        f"A call looks like this:\n{XML}\nThe server then parses it.",
        f"You would write <tool_call>{BARE}</tool_call>",
        f"The log has `{XML}`",
        f"The model sent:\n{BARE}",
        f"> {HERMES}",
        "<tool_call> is the tag that opens a call.",
        '{"name": "my-package", "version": "1.0"}',
        '{"name": "weather", "parameters": {"type": "object"}}',
        "[1] says so.",
    ],
)
def test_a_call_that_is_only_quoted_is_part_of_the_answer(text):
    assert split_calls(text, [READ]) == (text, [])


@pytest.mark.parametrize(
    "text",
    [f"{HERMES}\nI have read it.", f"{BARE} I have read it.", BARE[:-1], f"So.\n{XML[:-12]}", f"So.\n{HERMES[:30]}"],
)
def test_a_call_that_cannot_be_run_is_no_answer(text):
    with pytest.raises(ValueError, match=r"."):
        split_calls(text, [READ])


@given(st.lists(st.sampled_from([HERMES, XML, "```", "\n", "</think>", '"', "é "]), max_size=6).map("".join))
def test_any_content_survives_in_a_call(content):
    call = Call("write", {"content": content})
    written = json.dumps({"name": call.name, "arguments": call.arguments})
    for text in (written, f"So.\n<tool_call>{written}</tool_call>"):
        assert split_unopened(text) == ("", text)
        assert split_calls(text, [READ])[1] == [call]


@given(st.text("ab<>/ \n", max_size=20), st.text("ab<> \n", max_size=20), st.integers(1, 9))
def test_a_thought_is_told_from_the_answer_however_it_is_streamed(thought, answer, size):
    text = f"\n<think>{thought}</think>{answer}"
    splitter = ThoughtSplitter()
    deltas = [delta for at in range(0, len(text), size) for delta in splitter.feed(text[at : at + size])]
    deltas += splitter.finish()
    assert "".join(delta.text for delta in deltas if delta.thinking) == thought
    assert "".join(delta.text for delta in deltas if not delta.thinking) == answer


def test_a_thought_that_the_template_opened_ends_at_its_closer_unless_that_is_quoted():
    assert split_unopened("Hm.\n</think>\n\nSo.") == ("Hm.\n", "\n\nSo.")
    for text in ("It ends at `</think>` there.", "It ends at </think> there.", "As in:\n```\n</think>\n```"):
        assert split_unopened(text) == ("", text)
