"""inhouse sessions delete and inhouse sessions purge"""

import os
from collections.abc import Sequence
from pathlib import Path

import typer

from inhouse.agent.code import cache
from inhouse.agent.events import RunStarted
from inhouse.agent.text.listing import listed
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.cli.commands.sessions import task_of
from inhouse.runtime.config.paths import Paths, locate
from inhouse.runtime.display.run_view import one_line
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.session import forgetting, history
from inhouse.runtime.session.history import SessionRecord

LISTED = 10


def delete(names: Sequence[str], yes: bool) -> None:
    paths = locate()
    terminal = Terminal()
    stored = list(history.records(paths))
    conversations = {record.conversation: record.file for record in stored}  # The console shows these names.
    logs = {conversations.get(name) or history.find_log(paths, name) for name in names}
    named = [_record_of(paths, log) for log in logs]
    others = [record for record in stored if record.file not in logs]
    records = forgetting.with_dependants(named, named + others)
    if len(records) > len(named) and not yes:
        _confirm(terminal, "The whole conversation is deleted, with its forks.", records)
    _delete(paths, terminal, records)


def purge(folder: Path, yes: bool) -> None:
    paths = locate()
    terminal = Terminal()
    top = folder.resolve()
    stored = list(history.records(paths))
    records = forgetting.with_dependants((each for each in stored if each.folder.is_relative_to(top)), stored)
    if not (records or top.is_dir()):
        raise UsageProblem(f"There is no folder {top}, and no session of one.", "Give a project's folder.")
    if not yes:
        what = "The sessions, notes, indexes, saved prefixes and evaluations"
        _confirm(terminal, f"{what} in and below {one_line(str(top))} are deleted.", records)
    _delete(paths, terminal, records)
    folders = {top, *(each for each in cache.owners(paths.code_index(top)) if each.is_relative_to(top))}
    for record in records:
        folders |= {record.folder, Path(record.start.workspace)}
    for each in folders:
        forgetting.delete_folder_state(paths, each)
    if gone := sorted({str(each.folder) for each in stored if each.folder not in folders and not each.folder.exists()}):
        terminal.note(f"Sessions remain of folders that are gone: {one_line(listed(gone))}")
        terminal.note("If the project was moved from one of them, purge that too.")


def _record_of(paths: Paths, log: Path) -> SessionRecord:
    """Return a log's session. If its first line is damaged, only its id is known."""
    return history.named(paths, log.stem) or SessionRecord(log, RunStarted(log.stem, "", "/", "", None, "", False))


def _confirm(terminal: Terminal, what: str, records: Sequence[SessionRecord]) -> None:
    terminal.note(f"{what} Your files stay as they are, and these sessions can no longer be undone: {len(records)}")
    for record in records[-LISTED:]:
        terminal.note(f"  {record.start.session}  {task_of(record)}")
    if not os.isatty(0):
        raise UsageProblem("Nothing was deleted, since there is nobody to ask.", "Add --yes.")
    typer.confirm("Delete?", abort=True, err=True)


def _delete(paths: Paths, terminal: Terminal, records: Sequence[SessionRecord]) -> None:
    forgetting.delete(paths, records)
    terminal.note(f"Sessions deleted: {len(records)}")
    for top in forgetting.worktrees_of(paths, (record.start.session for record in records)):
        terminal.note(f"A worktree is left, since it may hold work. To delete it, run: git worktree remove {top}")
