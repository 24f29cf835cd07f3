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
    """The conversation of the first, and then those that asked no model. Empty if it would leave too little room."""
    first, *later = turns
    messages = view([*first, *missing_results(first)]).messages
    for events in later:
        if not is_blocked(events):
            messages += (Message("user", _start(events).task),)
            messages += (Message("assistant", end.answer),) if (end := _end(events)) and end.answer else ()
    messages += (Message("user", news),) if (news := _undone([event for turn in turns for event in turn])) else ()
    return messages if estimate(messages) <= MOST_OF_CONTEXT * (context or 2**15) else ()


def brief(events: Log, characters: int) -> str:
    """The run and those before it: what was asked, and what came of it. The oldest lines go first."""
    start, end = _start(events), _end(events)
    lines = [start.recap]
    if not is_blocked(events):
        lines += [f"User: {clip(start.task, characters // 8)}"]
        if end:
            changed = ", ".join(change.path for change in end.changes[:NAMED_FILES])
            answer = clip(end.answer, characters // 8)
            lines += [answer and f"You: {answer}", changed and f"You changed {changed}."]
        lines += ["That was not finished."] * (not end or end.outcome != "done")
    return latest("\n".join(filter(None, [*lines, _undone(events)])), characters)


def asked_a_model(events: Log) -> bool:
    return any(isinstance(event, AttemptStarted) for event in events)


def is_blocked(events: Log) -> bool:
    """By a hook, which may be there to keep such a task from any model."""
    return (end := _end(events)) is not None and end.outcome == "declined" and not asked_a_model(events)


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
