import pytest

from inhouse.serving.dialects import gemma, harmony
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.generation.reply_stream import ReplyStream

TAGS = Marks("<tool_call>")
ANALYSIS, NEXT = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant"
CALL = " to=functions.stop <|constrain|>json<|message|>{}"


@pytest.mark.parametrize(
    ("thinking", "reply", "reasoning", "text", "calls"),
    [
        (False, "if a < b: <tool", "", "if a < b: <tool", ""),
        (False, "\n<think>why</think>So.<tool_call>x</think>", "why", "\nSo.", "<tool_call>x</think>"),
        (True, "why <think></thi</think>So.", "why <think></thi", "So.", ""),
        (True, "never closed", "never closed", "", ""),
        (True, "why<tool_call>x", "why", "", "<tool_call>x"),
        (False, "The tags <think> and </think>.", "", "The tags <think> and </think>.", ""),
        (False, "<<tool_call>1<tool_call>2", "", "<", "<tool_call>1<tool_call>2"),
    ],
)
def test_a_reply_is_sorted_alike_however_it_is_cut(thinking, reply, reasoning, text, calls):
    assert_sorted(TAGS, thinking, reply, reasoning, text, calls)


@pytest.mark.parametrize(
    ("reply", "reasoning", "text", "calls"),
    [
        (f"{ANALYSIS}why{NEXT}<|channel|>final<|message|>Set to=1.", "why", "Set to=1.", ""),
        (f"{ANALYSIS}why{NEXT}<|channel|>commentary{CALL}", "why", "", CALL),
        (f"<|channel|>analysis{CALL}", "", "", CALL),
        (f"<|channel|>commentary<|message|>First.{NEXT}{ANALYSIS}why{NEXT}{CALL}", "why", "First.", CALL),
        ("<|channel|>final <|constrain|>json<|message|>{}", "", "{}", ""),
    ],
)
def test_harmonys_headers_say_what_each_message_is_and_are_never_shown(reply, reasoning, text, calls):
    assert_sorted(harmony.MARKS, False, reply, reasoning, text, calls)


def test_gemma_may_think_after_it_has_spoken():
    assert_sorted(gemma.MARKS, False, "So.<|channel>thought\nwhy<channel|> Yes.", "\nwhy", "So. Yes.", "")


def assert_sorted(marks, thinking, reply, reasoning, text, calls):
    for pieces in [list(reply), *([reply[:at], reply[at:]] for at in range(len(reply)))]:
        stream = ReplyStream(marks, thinking=thinking)
        deltas = [delta for piece in pieces for delta in stream.feed(piece)] + stream.finish()
        assert stream.calls == calls
        assert "".join(delta.text for delta in deltas if delta.thinking) == reasoning
        assert "".join(delta.text for delta in deltas if not delta.thinking) == text


def test_only_what_may_begin_a_tag_is_held_back():
    stream = ReplyStream(TAGS, thinking=False)
    shown = ["".join(delta.text for delta in stream.feed(piece)) for piece in ("Look <to", "p> here")]
    assert shown == ["Look ", "<top> here"]
