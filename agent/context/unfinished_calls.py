"""The results that the model is given for calls that an interruption left without one."""

from collections.abc import Sequence

from inhouse.agent.events import AttemptStarted, Event, Replied, StepFinished, ToolFinished
from inhouse.agent.text.listing import listed
from inhouse.agent.workspace.checkpoints.snapshot import innermost
from inhouse.serving.chat import Call

NOT_RUN = "This call was not run, because the session was interrupted. Make it again if you still need it."
CUT_SHORT = "The session was interrupted during this call, and its output is lost. {} See how far it got."


def missing_results(events: Sequence[Event]) -> list[ToolFinished]:
    """Return a result for each call of the last reply that has none."""
    owed: list[Call] = []
    begun: StepFinished | None = None
    for event in events:
        match event:
            case AttemptStarted():
                owed = []
            case Replied():
                owed = list(event.message.calls)
                begun = None
            case ToolFinished():
                owed = owed[1:]
                begun = None
            case StepFinished(kind="call"):
                begun = event
    results = [ToolFinished(call, NOT_RUN, error=True) for call in owed]
    if owed and begun:
        changed = innermost(edit.path for edit in begun.edits)
        effect = f"It changed {listed(changed)}." if changed else "It changed no file."
        results[0] = ToolFinished(owed[0], CUT_SHORT.format(effect), error=True, changed=changed)
    return results
