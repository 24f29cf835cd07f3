"""inhouse diff and inhouse undo"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from inhouse.agent.events import Event, StepFinished, ToolFinished
from inhouse.agent.workspace.checkpoints.snapshot import innermost
from inhouse.agent.workspace.undo.git_changes import described
from inhouse.runtime.config.paths import locate
from inhouse.runtime.display.run_view import call_text, one_line, some_of
from inhouse.runtime.display.screen.calls import DIFF_STYLES
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.session import history, undoing
from inhouse.runtime.session.undoing import Diff, Undone

TITLES = {"call": "a call that was cut short", "check": "the check", "restore": "a new attempt", "undo": "inhouse undo"}
VERDICT_STYLES = {"undone": "bold green", "partly": "bold yellow", "nothing": ""}


def diff(name: str | None, span: str | None, listed: bool) -> None:
    paths = locate()
    terminal = Terminal()
    record = history.find(paths, name)
    if not listed:
        show_diff(terminal, undoing.diff(paths, record, terminal.note, span))
        return
    events = undoing.settled(paths, record, terminal.note)
    titles = _titles(events)
    for step in undoing.chosen(history.steps(events), span):
        terminal.result(f"{step.number}  {titles[step.number]}", "cyan")
        if step.edits:
            terminal.result(f"   {some_of(innermost(edit.path for edit in step.edits))}")
        for line in described(step.git, Path(record.start.workspace)):
            terminal.result(f"   {one_line(line)}")


def show_diff(terminal: Terminal, found: Diff) -> None:
    for line in found.lines():
        if sys.stdout.isatty():
            text = os.fsdecode(line).removesuffix("\n").removesuffix("\r")
            terminal.result(text, DIFF_STYLES.get(text[:1], ""))
        else:
            sys.stdout.buffer.write(line)
    if found.remark:
        terminal.note(found.remark, "dim")


def undo(name: str | None, span: str | None, on_conflict: str, everything: bool) -> int:
    paths = locate()
    terminal = Terminal()
    record = history.find(paths, name)
    undone = undoing.undo(paths, record, terminal.note, span, on_conflict, everything=everything)
    show_undone(terminal, undone)
    if undone.verdict == "stopped":
        terminal.note("Add --on-conflict skip to undo the rest, or --on-conflict overwrite to undo these too.")
    if undone.way_back:
        terminal.note(f"To take this back, run: {undone.way_back}", "dim")
    return 0 if undone.is_whole else 1


def show_undone(terminal: Terminal, undone: Undone) -> None:
    for line in undone.files:
        terminal.result(line)
    terminal.result(undone.summary, VERDICT_STYLES.get(undone.verdict, "bold red"))
    for remark in undone.remarks:
        terminal.note(remark)


def _titles(events: Sequence[Event]) -> dict[int | None, str]:
    titles: dict[int | None, str] = {}
    waiting = None
    for event in events:
        if isinstance(event, StepFinished):
            titles[event.number] = TITLES[event.kind]
            if event.kind == "call":
                waiting = event.number
        elif isinstance(event, ToolFinished):
            titles[waiting] = call_text(event.call)
            waiting = None
    return titles
