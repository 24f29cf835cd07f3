"""Going on with a session, from its log alone. No call is run a second time: the model is told how things stand."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from inhouse.agent.context.prompts import WITHOUT_TOOLS
from inhouse.agent.context.view import view
from inhouse.agent.events import (
    AttemptStarted,
    Checked,
    Event,
    Noticed,
    Replied,
    StepFinished,
    StepStarted,
    ToolFinished,
)
from inhouse.agent.workspace.checkpoints.recorder import Checkpoints
from inhouse.agent.workspace.checkpoints.snapshot import innermost, restamped
from inhouse.serving.chat import Call, Message

NOT_RUN = "This call was not run, because the session was interrupted. Make it again if you still need it."
CUT_SHORT = "The session was interrupted during this call, and its output is lost. {} See how far it got."
NAMED = 20


@dataclass(frozen=True)
class Place:
    attempts: int = 0
    first_check: Checked | None = None
    """From before anything was changed."""
    opening: tuple[Message, ...] = ()
    """Of the attempt that is under way, if one is."""
    answer: str | None = None
    """The model's last word, if it had finished."""
    just_changed: bool = False


def place(events: Sequence[Event]) -> Place:
    starts = [(index, event) for index, event in enumerate(events) if isinstance(event, AttemptStarted)]
    first = next((event for event in events[: starts[0][0] if starts else None] if isinstance(event, Checked)), None)
    if not starts:
        return Place(0, first)
    start, later = starts[-1][1], events[starts[-1][0] :]
    if any(isinstance(event, StepStarted) and event.kind == "restore" for event in later):
        return Place(start.number, first)
    if start.messages[0].text == WITHOUT_TOOLS:  # It has one reply in it: that has made its edit, or is asked again.
        edited = any(isinstance(event, StepFinished) and event.kind == "call" and event.edits for event in later)
        return Place(start.number, first, start.messages, "") if edited else Place(start.number - 1, first)
    last = next((event for event in reversed(later) if isinstance(event, Replied | ToolFinished | Noticed)), None)
    answer = next((said.text for said in view(later).steps[-1:] if said.role == "assistant"), None)
    return Place(start.number, first, start.messages, answer, isinstance(last, ToolFinished) and bool(last.changed))


def missing_results(events: Sequence[Event]) -> list[ToolFinished]:
    """For the calls of the last reply that have none."""
    owed: list[Call] = []
    begun: StepFinished | None = None
    for event in events:
        match event:
            case AttemptStarted():
                owed = []
            case Replied():
                owed, begun = list(event.message.calls), None
            case ToolFinished():
                owed, begun = owed[1:], None
            case StepFinished(kind="call"):
                begun = event
    results = [ToolFinished(call, NOT_RUN, error=True) for call in owed]
    if owed and begun:
        changed = innermost(edit.path for edit in begun.edits)
        effect = f"It changed {listed(changed)}." if changed else "It changed no file."
        results[0] = ToolFinished(owed[0], CUT_SHORT.format(effect), True, changed)
    return results


def changed_since(events: Sequence[Event], checkpoints: Checkpoints) -> list[str]:
    """What is not as the model's last step left it, be it through an edit or an undo."""
    marks = [event for event in events if isinstance(event, StepStarted | StepFinished) and event.kind != "undo"]
    before = checkpoints.store.load(marks[-2].checkpoint) if marks[1:] else checkpoints.start
    edited = {edit.path: edit.after for last in marks[-1:] if isinstance(last, StepFinished) for edit in last.edits}
    now = checkpoints.look()
    names = {*restamped(before.stamps, now.stamps), *edited}
    names = {name for name in names if not checkpoints.coverage.rebuildable(name)}
    return [name for name in names if edited.get(name, before.version(name)) != now.version(name)]


def news(changed: Collection[str]) -> Noticed:
    return Noticed(f"While the session was stopped, the user changed {listed(innermost(changed))}.")


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED:,} more" if len(names) > NAMED else "")
