"""What a turn inherits from the logs of those before it."""

from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.context.compaction import compacted
from inhouse.agent.context.earlier_turns import derive, needed
from inhouse.agent.context.view import view
from inhouse.agent.events import AttemptStarted, Compacted, Replied, RunStarted, ToolFinished
from inhouse.serving.chat import Call, Message, Usage

SYSTEM = Message("system", "Be good.")
ACTIONS = st.lists(st.one_of(st.integers(1, 2000), st.just("compact"), st.just("retry")), max_size=5)
"""A number stands for a call with a result of that length."""


def started(number, undone=()):
    return RunStarted(str(number), "", "", f"Task {number}", None, "", False, undone=undone)


def turn(start, earlier, actions):
    attempt = AttemptStarted(1, 1, (SYSTEM, Message("user", start.task)), inherited=len(earlier.messages))
    events = [start, attempt]
    for action in actions:
        if action == "compact":
            events.append(compacted(events, view(events, earlier), "Full.", (), earlier.recap))
        elif action == "retry":
            events.append(attempt)
        else:
            call = Call("read", {"path": start.session})
            events += [Replied(Message("assistant", calls=(call,)), Usage()), ToolFinished(call, "x" * action)]
    return events


@given(st.lists(st.tuples(st.none() | ACTIONS, st.booleans()), min_size=1, max_size=12))
def test_the_logs_since_the_last_compaction_give_the_same_view_as_all_of_them(turns):
    logs = []
    last_prompt = ()
    for number, (actions, follows_undo) in enumerate([*turns, (None, False)]):
        start = started(number, ("a.txt",) if follows_undo else ())
        earlier = derive(needed(reversed(logs)), start)
        assert earlier == derive(logs, start)
        assert earlier.messages[: len(last_prompt)] == last_prompt
        if actions is None:  # The turn asks no model.
            logs.append([start])
            continue
        logs.append(turn(start, earlier, actions))
        last_prompt = view(logs[-1], earlier).messages[1:]
        calls = [call.id for message in last_prompt for call in message.calls]
        assert calls == [message.call_id for message in last_prompt if message.role == "tool"]


def test_a_compaction_keeps_no_result_without_its_call_though_an_earlier_log_is_lost():
    first = turn(started(0), derive([], started(0)), [10])
    events = [*turn(started(1), derive([first], started(1)), []), Compacted("Full.", "Summary", 1, 10)]
    seen = view(events, derive([first], started(1)))
    assert [message.text for message in seen.messages] == [SYSTEM.text, "Summary", "Task 1"]
