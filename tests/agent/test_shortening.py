"""Clipping one text, and trimming a conversation."""

import re

from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.clipping import clip
from inhouse.agent.conversation import Conversation, trimmed
from inhouse.serving.chat import Call, Message


@given(text=st.text("abé\n", min_size=30, max_size=200), limit=st.integers(40, 100))
def test_clipping_keeps_both_ends_and_counts_the_rest(text, limit):
    clipped = clip(text, limit)
    if len(text) <= limit:
        assert clipped == text
        return
    head, count, tail = re.split(r"\n\[\.\.\. (\d+) characters omitted \.\.\.\]\n", clipped)
    assert len(clipped) <= limit
    assert text == head + text[len(head) : len(head) + int(count)] + tail


def test_trimming_spares_the_task_and_the_latest_step_longest_and_comes_to_an_end():
    opening, steps = (Message("system", "s" * 999), Message("user", "t" * 999)), []
    for name in "abcde":
        call = Call("read", {"path": name})
        steps += [Message("assistant", calls=(call,)), Message("tool", name * 2000, call_id=call.id)]
    stages = [Conversation(opening, tuple(steps))]
    while shorter := trimmed(stages[-1]):
        stages.append(shorter)
        assert len(stages) < 20
    assert stages[1].steps[-1] == stages[2].steps[-1] == steps[-1]
    assert stages[-1].steps[-2] == steps[-2]
    assert sum(len(message.text) for message in stages[-1].steps) < 500
    for stage in stages:
        assert stage.messages[:2] == opening
        calls = [call.id for message in stage.steps for call in message.calls]
        assert calls == [message.call_id for message in stage.steps if message.role == "tool"]
