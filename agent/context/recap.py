"""What a run that follows others in a conversation is told of them."""

from collections.abc import Sequence

from inhouse.agent.context.unfinished_calls import missing_results
from inhouse.agent.context.view import estimate, view
from inhouse.agent.events import AttemptStarted, Event, Finished, RunStarted, StepFinished
from inhouse.agent.text.clipping import clip, latest
from inhouse.serving.chat import Message

MOST_OF_CONTEXT = 0.6
NAMED_FILES = 10

Log = Sequence[Event]


def whole(turns: Sequence[Log], context: int | None) -> tuple[Message, ...]:
    """Return the messages of the first turn, and then of those that asked no model.

    Return none if they would leave too little room.
    """
    first, *later = turns
    messages = view([*first, *missing_results(first)]).messages
    for events in later:
        if is_blocked(events):
            continue
        messages += (Message("user", _start(events).task),)
        end = _end(events)
        if end and end.answer:
            messages += (Message("assistant", end.answer),)
    if news := _undone([event for turn in turns for event in turn]):
        messages += (Message("user", news),)
    return messages if estimate(messages) <= MOST_OF_CONTEXT * (context or 2**15) else ()


def brief(events: Log, characters: int) -> str:
    """Say what was asked in a run and those before it, and what came of it. The oldest lines are dropped first."""
    start = _start(events)
    end = _end(events)
    lines = [start.recap]
    if not is_blocked(events):
        lines.append(f"User: {clip(start.task, characters // 8)}")
        if end and end.answer:
            lines.append(f"You: {clip(end.answer, characters // 8)}")
        if end and end.changes:
            changed = ", ".join(change.path for change in end.changes[:NAMED_FILES])
            lines.append(f"You changed {changed}.")
        if not end or end.outcome != "done":
            lines.append("That was not finished.")
    return latest("\n".join(filter(None, [*lines, _undone(events)])), characters)


def asked_a_model(events: Log) -> bool:
    return any(isinstance(event, AttemptStarted) for event in events)


def is_blocked(events: Log) -> bool:
    """Say whether a hook has blocked the task. It may be there to keep such a task from any model."""
    end = _end(events)
    return end is not None and end.outcome == "declined" and not asked_a_model(events)


def undos(events: Log) -> list[StepFinished]:
    return [event for event in events if isinstance(event, StepFinished) and event.kind == "undo"]


def _undone(events: Log) -> str:
    names = list(dict.fromkeys(edit.path for step in undos(events) for edit in step.edits))
    return f"The user has since undone changes to {', '.join(names[:NAMED_FILES])}." if names else ""


def _start(events: Log) -> RunStarted:
    assert isinstance(events[0], RunStarted)
    return events[0]


def _end(events: Log) -> Finished | None:
    return next((event for event in reversed(events) if isinstance(event, Finished)), None)
