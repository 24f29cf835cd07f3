"""inhouse sessions and inhouse show"""

import json
from collections.abc import Sequence
from pathlib import Path

from inhouse.agent.events import Event
from inhouse.agent.locks import Locks
from inhouse.agent.log import to_line
from inhouse.agent.undo.plan import chains
from inhouse.hardware.errors import Problem
from inhouse.runtime import history
from inhouse.runtime.history import Record
from inhouse.runtime.paths import Paths, locate
from inhouse.runtime.run_view import one_line
from inhouse.runtime.screen.transcript import Transcript
from inhouse.runtime.terminal import Terminal

FORMAT = 1
TASK_CHARACTERS = 60


def sessions(everywhere: bool, as_json: bool) -> None:
    paths, terminal, here = locate(), Terminal(), Path.cwd().resolve()
    found = [record for record in history.records(paths) if everywhere or record.belongs_to(here)]
    for record in reversed(found):
        start = record.start
        try:
            state = _state(paths, record, record.events())
        except Problem:
            state = "damaged"
        if as_json:
            facts = {"session": start.session, "time": start.time, "state": state, "task": start.task}
            print(json.dumps({"format": FORMAT, **facts, "folder": str(record.folder), "workspace": start.workspace}))
            continue
        task = " ".join(start.task.split())
        task = task if len(task) <= TASK_CHARACTERS else f"{task[: TASK_CHARACTERS - 3]}..."
        folder = f"{one_line(str(record.folder))}  " if everywhere else ""
        terminal.result(f"{start.session}  {state:12}  {folder}{task}")
    if not found:
        terminal.note("There are no sessions." if everywhere else f"There is no session in {here}. Try --all.")


def show(name: str | None, as_json: bool, full: bool) -> None:
    paths, terminal = locate(), Terminal(all_results=True)
    record = history.find(paths, name)
    start, events = record.start, record.events()
    if as_json:
        print("".join(map(to_line, events)), end="")
        return
    terminal.note(f"Session {start.session}, in {one_line(start.workspace)}, with {start.model}", "dim")
    terminal.note(f"Task: {start.task}\n", "bold")
    Transcript(terminal, paths.sessions, unfolded=full).replay(events)
    if not history.ending(events):
        killed = f"It was killed here. To go on, run: inhouse resume {start.session}" if start.checkpoint else ""
        running = _state(paths, record, events) == "running"
        terminal.note("It is still running." if running else killed or "It was killed here.", "bold yellow")


def _state(paths: Paths, record: Record, events: Sequence[Event]) -> str:
    end, steps = history.ending(events), history.steps(events)
    if Locks(paths.locks).is_held(record.start.session):
        return "running"
    if steps and steps[-1].kind == "undo" and not chains(edit for step in steps for edit in step.edits):
        return "undone"
    return end.outcome if end else "killed"
