"""inhouse run"""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from inhouse.agent.events import Event
from inhouse.agent.log import to_line
from inhouse.agent.loop import Watcher
from inhouse.hardware import programs
from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.host import probe
from inhouse.runtime import backends, fences, sitting
from inhouse.runtime.asking import Asker
from inhouse.runtime.daemon.room import at_hand
from inhouse.runtime.knowledge import Knowledge
from inhouse.runtime.paths import Paths, locate
from inhouse.runtime.run_view import RunView
from inhouse.runtime.session import Session
from inhouse.runtime.settings import load
from inhouse.runtime.sitting import Sitting
from inhouse.runtime.supplies import Supplies
from inhouse.runtime.terminal import Terminal
from inhouse.serving.chat import Delta


def run(
    task: str, check: str | None, flags: Mapping[str, object], *, yes: bool, as_json: bool, worktree: bool, commit: bool
) -> int:
    if not task.strip():
        raise UsageProblem("The task is empty.", 'Say what to do, as in: inhouse run "Fix the failing test"')
    if check is not None and not check.strip():
        raise UsageProblem("The check is empty, so it could never fail.", "Give --check a command, or leave it out.")
    if commit and not check:
        raise UsageProblem("--commit commits only a result that has been checked.", "Add --check CMD.")
    paths, terminal = locate(), Terminal()
    settings = load(paths.settings, **flags)
    fences.require(paths)
    programs.require("rg", purpose="Searching")
    with sitting.new(paths, settings, terminal.note, in_worktree=worktree, commits=commit) as turn:
        return carry_out(task, check, turn, terminal, yes=yes, as_json=as_json)


def carry_out(task: str, check: str | None, turn: Sitting, terminal: Terminal, *, yes: bool, as_json: bool) -> int:
    paths, settings = turn.paths, turn.settings
    supplies = Supplies(paths, settings, at_hand(probe(), paths, settings), terminal)
    opener: backends.Opener
    if settings.endpoint is not None:
        opener, first_run = backends.remote(settings.endpoint, settings, terminal), False
    else:
        choice = supplies.choose(settings.model)
        first_run = supplies.announce(choice, ask=not (yes or settings.model))
        opener = backends.local(choice, supplies)
        model = str(choice) if isinstance(choice, Path) else settings.model or choice.name
        turn.settings = settings.model_copy(update={"model": model})  # A resumed run must find the same one.
    knowledge = Knowledge(supplies, may_fetch=first_run)
    session = Session(settings, knowledge, watcher(paths, terminal, as_json), Asker(terminal, yes, as_json), yes)
    try:
        return 0 if asyncio.run(session.run(task, check, opener, turn)).outcome == "done" else 1
    finally:
        knowledge.stack.close()
        terminal.end_status()


def watcher(paths: Paths, terminal: Terminal, as_json: bool) -> Watcher:
    return _print_json if as_json else RunView(terminal, paths.sessions)


def _print_json(event: Event | Delta) -> None:
    if not isinstance(event, Delta):
        print(to_line(event), end="", flush=True)
