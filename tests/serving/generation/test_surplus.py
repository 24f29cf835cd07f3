"""A reply ends with its last real call, although the model writes on."""

from dataclasses import replace

import pytest

from tests.serving.examples import READ_A
from tests.serving.families import HERMES, TASK, Chat

QWEN = "Qwen-Qwen2.5-7B-Instruct"
OTHER = HERMES.replace(READ_A.arguments["path"], "other.py")


def test_words_after_a_call_are_allowed_and_end_the_reply(model_with):
    chat = Chat(model_with(QWEN))
    text = f"{HERMES}\nThat shows the file. {OTHER}"
    reply = chat.ask(replace(TASK, must_call=True), text)
    assert (reply.message.text, reply.message.calls, reply.fault) == ("", (READ_A,), "")
    assert chat.allows(text, f"{HERMES}\n<other>") == [True, False]


@pytest.mark.parametrize(
    ("calls", "kept"),
    [([HERMES, HERMES, OTHER], 1), ([HERMES, OTHER, HERMES], 3), ([HERMES, OTHER] * 3, 4)],
    ids=["at once", "once more", "in turns"],
)
def test_repeated_calls_end_the_reply_only_if_the_request_says_so(model_with, calls, kept):
    chat = Chat(model_with(QWEN))
    assert len(chat.ask(replace(TASK, cuts_repeats=True), "\n".join(calls)).message.calls) == kept
    assert len(chat.ask(TASK, "\n".join(calls)).message.calls) == len(calls)


def test_a_closing_tag_within_an_argument_ends_nothing(model_with):
    path = "a</tool_call> b"
    reply = Chat(model_with(QWEN)).ask(TASK, HERMES.replace(READ_A.arguments["path"], path))
    assert [call.arguments["path"] for call in reply.message.calls] == [path]
