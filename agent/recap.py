"""What a run that follows others in a conversation is told of them."""

from collections.abc import Sequence

from inhouse.agent import resumption
from inhouse.agent.clipping import clip, latest
from inhouse.agent.conversation import estimate, view
from inhouse.agent.events import Event, Finished, RunStarted, StepFinished
from inhouse.serving.chat import Message

MOST_OF_CONTEXT = 0.6
NAMED_FILES = 10
UNDONE = "The user has since undone changes of that turn."


def whole(events: Sequence[Event], context: int | None) -> tuple[Message, ...]:
    """The run's conversation, for the next to go on from. Empty if it would leave too little room."""
    messages = view([*events, *resumption.missing_results(events)]).messages
    messages += (Message("user", UNDONE),) * _is_undone(events)
    return messages if estimate(messages) <= MOST_OF_CONTEXT * (context or 2**15) else ()


def brief(events: Sequence[Event], characters: int) -> str:
    """The run and those before it: what was asked, and what came of it. The oldest lines go first."""
    start, end = events[0], next((event for event in reversed(events) if isinstance(event, Finished)), None)
    assert isinstance(start, RunStarted)
    lines = [start.recap, f"User: {clip(start.task, characters // 8)}"]
    if end:
        changed = ", ".join(change.path for change in end.changes[:NAMED_FILES])
        lines += [end.answer and f"You: {clip(end.answer, characters // 8)}", changed and f"You changed {changed}."]
    lines += [UNDONE] if _is_undone(events) else ["That was not finished."] * (not end or end.outcome != "done")
    return latest("\n".join(filter(None, lines)), characters)


def _is_undone(events: Sequence[Event]) -> bool:
    return any(isinstance(event, StepFinished) and event.kind == "undo" and event.edits for event in events)
