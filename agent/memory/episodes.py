"""The notes that a run leaves, written from its events. They hold nothing that the model said: an answer goes stale."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from inhouse.agent.events import Checked, Event, Finished, RunStarted, ToolFinished
from inhouse.agent.memory import staleness, statements
from inhouse.agent.memory.note import Kind, Note, id_for
from inhouse.agent.memory.providers.note_store import EPISODES
from inhouse.agent.text.clipping import one_line

CHECK_RESULTS = {"passed": "The check passed", "failed": "The check failed"}
ERROR_LINES = (
    re.compile(r"\w*(Error|Exception)\b.*:|\berror\b.*:"),
    re.compile(r"(?i)error|fail|panic"),
    re.compile(r"\w"),
)
"""These find the most informative line of a check's output. The best comes first."""


def notes_of(events: Sequence[Event], project: Path) -> list[Note]:
    """Return the episode of a finished run, and a lesson if its check ever failed."""
    start = events[0]
    end = next(event for event in reversed(events) if isinstance(event, Finished))
    assert isinstance(start, RunStarted)
    # What the user asked to have remembered is a note of its own, which `forget` must be able to erase.
    task = one_line(statements.split(start.task)[1], 200)
    if not task:
        return []
    workspace = Path(start.workspace)
    changed = [change.path for change in end.changes]
    read = [
        e.call.arguments["path"]
        for e in events
        if isinstance(e, ToolFinished) and e.call.name == "read" and not e.error
    ]
    looked_at = [Path(os.path.normpath(workspace / path)) for path in read]
    files = [workspace / path for path in changed] or list(filter(os.path.isfile, looked_at))
    prints = staleness.fingerprints(project, [*files, *staleness.named_in(task, workspace)])
    changes = one_line(", ".join(changed), 150)

    def note(kind: Kind, account: str) -> Note:
        text = f"{task}\n\n{account}"
        return Note(f"{EPISODES}/{id_for(text)}", text, kind, f"run {start.session}", files=prints)

    outcome = "That task was done" if end.outcome == "done" else "That task was not done"
    parts = (outcome, CHECK_RESULTS.get(end.check), f"It changed {changes}" if changes else "It changed no file")
    notes = [note("episode", " ".join(f"{part}." for part in parts if part))]
    if failures := [event for event in events if isinstance(event, Checked) and not event.passed]:
        fixed = end.check == "passed"
        failure = failures[0] if fixed else failures[-1]
        after = f" after changes to {changes}" if changes else ""
        result = f"It passed{after or ' later, with no file changed'}." if fixed else f"It was not fixed{after}."
        notes.append(note("lesson", f"`{one_line(failure.command, 80)}` failed with: {_error_line(failure)}\n{result}"))
    return notes


def _error_line(failure: Checked) -> str:
    lines = [line[:300] for line in reversed(failure.output.splitlines())]
    telling = (line for pattern in ERROR_LINES for line in lines if pattern.search(line))
    return one_line(next(telling, f"exit status {failure.status}"), 150)
