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
    Steered,
    StepFinished,
    StepStarted,
    ToolFinished,
)
from inhouse.agent.text.listing import listed
from inhouse.agent.workspace.checkpoints.recorder import Checkpoints
from inhouse.agent.workspace.checkpoints.snapshot import innermost, restamped
from inhouse.serving.chat import Message


@dataclass(frozen=True)
class Place:
    """Where a run stood when its log ended."""

    attempts: int = 0
    first_check: Checked | None = None
    """The check's result from before anything was changed."""
    opening: tuple[Message, ...] = ()
    """The first messages of the attempt that is under way, if one is."""
    answer: str | None = None
    """The model's last word, if it had finished."""
    just_changed: bool = False
    """Whether the last thing that happened was a call that changed a file."""


def place(events: Sequence[Event]) -> Place:
    starts = [index for index, event in enumerate(events) if isinstance(event, AttemptStarted)]
    before_attempts = events[: starts[0]] if starts else events
    first_check = next((event for event in before_attempts if isinstance(event, Checked)), None)
    if not starts:
        return Place(0, first_check)
    attempt = events[starts[-1] :]
    start = attempt[0]
    assert isinstance(start, AttemptStarted)
    made = max((start.number, *start.beside))
    if any(isinstance(event, StepStarted) and event.kind == "restore" for event in attempt):
        return Place(made, first_check)
    if start.messages[0].text == WITHOUT_TOOLS:  # It has one reply in it: that has made its edit, or is asked again.
        if any(isinstance(event, StepFinished) and event.kind == "call" and event.edits for event in attempt):
            return Place(start.number, first_check, start.messages, answer="")
        return Place(start.number - 1, first_check)
    steps = view(attempt).steps
    answer = steps[-1].text if steps and steps[-1].role == "assistant" else None
    messages = [event for event in attempt if isinstance(event, Replied | ToolFinished | Noticed | Steered)]
    last = messages[-1] if messages else None
    just_changed = isinstance(last, ToolFinished) and bool(last.changed)
    return Place(made, first_check, start.messages, answer, just_changed)


def changed_since(events: Sequence[Event], checkpoints: Checkpoints) -> list[str]:
    """Return the files that are not as the model's last step left it, be it through an edit or an undo."""
    marks = [event for event in events if isinstance(event, StepStarted | StepFinished) and event.kind != "undo"]
    before = checkpoints.store.load(marks[-2].checkpoint) if len(marks) > 1 else checkpoints.start
    edited = {}
    if marks and isinstance(marks[-1], StepFinished):
        edited = {edit.path: edit.after for edit in marks[-1].edits}
    now = checkpoints.look()
    names = {*restamped(before.stamps, now.stamps), *edited}
    names = {name for name in names if not checkpoints.coverage.rebuildable(name)}
    return [name for name in names if edited.get(name, before.version(name)) != now.version(name)]


def news(changed: Collection[str]) -> Noticed:
    return Noticed(f"While the session was stopped, the user changed {listed(innermost(changed))}.")
