"""inhouse sessions and inhouse show"""

import json
from pathlib import Path

from inhouse.agent.log import to_line
from inhouse.agent.workspace.checkpoints.store import has_session
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.run_view import one_line
from inhouse.runtime.display.screen.transcript import Transcript
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.session import history, retention

FORMAT = 1
TASK_CHARACTERS = 60


def sessions(everywhere: bool, as_json: bool) -> None:
    paths = locate()
    terminal = Terminal()
    here = Path.cwd().resolve()
    retention.apply(paths, load(paths.settings).retention_days, terminal.note)
    found = [record for record in history.records(paths) if everywhere or record.belongs_to(here)]
    for record in reversed(found):
        start = record.start
        try:
            state = history.state(paths, record, record.events())
        except Problem:
            state = "damaged"
        has_undo = has_session(paths.checkpoints, start.session)
        if as_json:
            facts = {"session": start.session, "time": start.time, "state": state, "task": start.task, "undo": has_undo}
            print(json.dumps({"format": FORMAT, **facts, "folder": str(record.folder), "workspace": start.workspace}))
            continue
        folder = f"{one_line(str(record.folder))}  " if everywhere else ""
        dropped = "" if has_undo else "  (no undo)"
        terminal.result(f"{start.session}  {state:12}  {folder}{task_of(record)}{dropped}")
    if not found:
        terminal.note("There are no sessions." if everywhere else f"There is no session in {here}. Try --all.")


def task_of(record: history.SessionRecord) -> str:
    task = " ".join(record.start.task.split())
    return task if len(task) <= TASK_CHARACTERS else f"{task[: TASK_CHARACTERS - 3]}..."


def show(name: str | None, as_json: bool, full: bool) -> None:
    paths = locate()
    terminal = Terminal(all_results=True)
    record = history.find(paths, name)
    start = record.start
    events = record.events()
    if as_json:
        print("".join(map(to_line, events)), end="")
        return
    terminal.note(f"Session {start.session}, in {one_line(start.workspace)}, with {start.model}", "dim")
    terminal.note(f"Task: {start.task}\n", "bold")
    Transcript(terminal, paths.sessions, unfolded=full).replay(events)
    if not history.ending(events):
        killed = f"It was killed here. To go on, run: inhouse resume {start.session}"
        running = history.state(paths, record, events) == "running"
        terminal.note("It is still running." if running else killed, "bold yellow")
