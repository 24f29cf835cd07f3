"""Clipping one text, and compacting a conversation."""

import re

from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.context.compaction import cut
from inhouse.agent.context.view import estimate, view
from inhouse.agent.events import AttemptStarted, Compacted, Noticed, Replied, ToolFinished
from inhouse.agent.text.clipping import clip
from inhouse.serving.chat import Call, Message, Usage


@given(text=st.text("abé\n", min_size=30, max_size=200), limit=st.integers(40, 100))
def test_clipping_keeps_both_ends_and_counts_the_rest(text, limit):
    clipped = clip(text, limit)
    if len(text) <= limit:
        assert clipped == text
        return
    head, count, tail = re.split(r"\n\[\.\.\. (\d+) characters omitted \.\.\.\]\n", clipped)
    assert len(clipped) <= limit
    assert text == head + text[len(head) : len(head) + int(count)] + tail


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5000)), min_size=1, max_size=12))
def test_compacting_again_and_again_spares_the_task_keeps_calls_with_their_results_and_comes_to_an_end(steps):
    opening = (Message("system", "s" * 999), Message("user", "t" * 999))
    events = [AttemptStarted(1, 1, opening)]
    for count, size in steps:
        calls = tuple(Call("read", {"path": "a"}) for _ in range(count))
        results = [ToolFinished(call, "x" * size) for call in calls] or [Noticed("x" * size)]
        events += [Replied(Message("assistant", calls=calls), Usage()), *results]
    while before := view(events).steps:
        events.append(Compacted("Full.", "y" * 999, *cut(before, estimate(before) // 3)))
        after = view(events)
        assert after.messages[:3] == (*opening, Message("user", "y" * 999))
        assert estimate(after.steps) <= estimate(before) // 3
        calls = [call.id for message in after.steps for call in message.calls]
        assert calls == [message.call_id for message in after.steps if message.role == "tool"]
