"""Calls that a model begins without their opener are taken back, and decoded again under the grammar."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.serving.chat import Message
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.generation.bare_calls import BareCalls
from inhouse.serving.generation.reply_stream import ReplyStream
from tests.serving.examples import READ, READ_A, SEEDED
from tests.serving.families import FAMILIES, HERMES, OBJECT, TASK, XML, Chat

QWEN = "Qwen-Qwen2.5-7B-Instruct"


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("bare", [OBJECT, f"```json\n[\n  {OBJECT}\n]\n```", "<function=read>\n<parameter=path>"])
def test_a_call_in_a_usual_form_is_decoded_again_in_the_models_own(model_with, name, bare):
    chat, family = Chat(model_with(name)), FAMILIES[name]
    reply = chat.ask(TASK, f"{family.thought()}{family.answer}Let me look.\n{bare}", family.call)
    assert (reply.message.text, reply.message.calls) == ("Let me look.", (READ_A,))
    assert "read" not in chat.resumed_after
    assert chat.allows(family.answer + "No.") == [False]


@pytest.mark.parametrize(
    ("name", "bare"),
    [
        ("Qwen3-Coder", XML.removeprefix("<tool_call>")),
        ("GLM-4.7-Flash", "read<arg_key>path"),
        ("google-gemma-4-31B-it", "call:read{path:"),
        ("openai-gpt-oss-120b", "<|channel|>commentary to=read json<|message|>{"),
        ("mistralai-Ministral-3-14B-Reasoning-2512", 'read[ARGS]{"path'),
        ("Mistral-Small-3.2-24B-Instruct-2506", 'read[ARGS]{"path'),
        ("Kimi-K2-Instruct", "<|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{"),
        ("meta-llama-Llama-3.1-8B-Instruct", '<|python_tag|>{"type": "function", "name": "read", '),
    ],
)
def test_a_call_in_the_models_own_form_gets_its_opener(model_with, name, bare):
    family = FAMILIES[name]
    reply = Chat(model_with(name)).ask(TASK, family.thought() + bare, family.call)
    assert (reply.message.text, reply.message.calls) == ("", (READ_A,))


def test_a_message_in_words_is_ended_before_the_call(model_with):
    chat, family = Chat(model_with("openai-gpt-oss-120b")), FAMILIES["openai-gpt-oss-120b"]
    chat.ask(TASK, f"{family.answer}So.\n{OBJECT}", family.call)
    assert chat.resumed_after == f"{family.answer}So.\n<|end|><|start|>assistant"


@pytest.mark.parametrize("name", [QWEN, "meta-llama-Llama-3.1-8B-Instruct"])
@pytest.mark.parametrize(
    "text",
    [
        '{"name": "app", "arguments": []}',
        '```json\n{\n  "name": "read",\n  "version": 1\n}\n```',
        f"It would be {OBJECT}, I think.",
        '{"name": "re',
    ],
)
def test_text_that_only_resembles_a_call_stays_text(model_with, name, text):
    assert Chat(model_with(name)).ask(TASK, text).message == Message("assistant", text)


@pytest.mark.parametrize("name", FAMILIES)
def test_code_is_decoded_again_as_a_call_where_the_request_says_so(model_with, name):
    family = FAMILIES[name]
    written = f"{family.thought()}{family.answer}The sign is wrong.\n```python\nreturn a + b\n```"
    reply = Chat(model_with(name)).ask(replace(TASK, code_begins_call=True), written, family.call)
    assert (reply.message.text, reply.message.calls) == ("The sign is wrong.", (READ_A,))


@pytest.mark.parametrize("change", [{"tools": ()}, {"schema": {"type": "object"}}])
def test_json_is_an_answer_where_there_are_no_tools_or_json_is_asked_for(model_with, change):
    assert Chat(model_with(QWEN)).ask(replace(TASK, **change), OBJECT).message == Message("assistant", OBJECT)


def test_a_bare_call_in_a_pass_that_insists_on_an_answer_is_decoded_again_too(model_with):
    reply = Chat(model_with("Qwen-Qwen3-0.6B")).ask(TASK, "<think>Hm.</think>", f"So.\n{OBJECT}", HERMES)
    assert (reply.message.text, reply.message.calls) == ("So.", (READ_A,))


@SEEDED
@given(
    st.lists(st.sampled_from([OBJECT, "<function=read>", "```", "json", "\n", " ", "So", "{", "<", "["])).map("".join),
    st.integers(1, 9),
)
def test_a_reply_is_sorted_alike_however_it_is_cut(reply, size):
    def sorted_in_pieces(size):
        marks = Marks("<tool_call>")
        stream = ReplyStream(marks, thinking=False, bare=BareCalls(marks, [READ]))
        deltas = [delta for at in range(0, len(reply), size) for delta in stream.feed(reply[at : at + size])]
        return "".join(delta.text for delta in deltas + stream.finish()), stream.calls

    text, calls = sorted_in_pieces(size)
    assert (text, calls) == sorted_in_pieces(len(reply) + 1)
    assert text + calls == reply
