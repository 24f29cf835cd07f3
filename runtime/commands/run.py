"""inhouse run"""

import asyncio
import sys
from collections.abc import Mapping

import typer

from inhouse.agent.events import Event
from inhouse.agent.log import to_line
from inhouse.hardware import bubblewrap, programs
from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.host import probe
from inhouse.runtime import backends
from inhouse.runtime.bounds import workspace_here
from inhouse.runtime.knowledge import Knowledge
from inhouse.runtime.paths import locate
from inhouse.runtime.run_view import RunView
from inhouse.runtime.session import Session
from inhouse.runtime.settings import load
from inhouse.runtime.supplies import Supplies
from inhouse.runtime.terminal import Terminal
from inhouse.serving.chat import Delta


def run(task: str, check: str | None, flags: Mapping[str, object], *, yes: bool, as_json: bool) -> int:
    if not task.strip():
        raise UsageProblem("The task is empty.", 'Say what to do, as in: inhouse run "Fix the failing test"')
    if check is not None and not check.strip():
        raise UsageProblem("The check is empty, so it could never fail.", "Give --check a command, or leave it out.")
    paths, terminal = locate(), Terminal()
    settings = load(paths.settings, **flags)
    workspace_here(paths)  # A wrong folder is refused before anything is fetched.
    bubblewrap.require()
    programs.require("rg", purpose="Searching")
    supplies = Supplies(paths, settings, probe(), terminal)
    opener: backends.Opener
    if settings.endpoint is not None:
        opener, first_run = backends.remote(settings.endpoint, settings, terminal), False
    else:
        choice = supplies.choose(settings.model)
        if first_run := bool(lacking := supplies.lacking(choice)):
            terminal.note(f"This first run downloads {', '.join(lacking)}. Later runs need no network.")
            if not (yes or settings.model) and sys.stdin.isatty():
                typer.confirm("Go ahead?", default=True, abort=True, err=True)
        opener = backends.local(choice, supplies)
    knowledge = Knowledge(supplies, may_fetch=first_run)
    session = Session(paths, settings, knowledge, _print_json if as_json else RunView(terminal, paths.sessions))
    try:
        return 0 if asyncio.run(session.run(task, check, opener)).outcome == "done" else 1
    finally:
        knowledge.stack.close()
        terminal.end_status()


def _print_json(event: Event | Delta) -> None:
    if not isinstance(event, Delta):
        print(to_line(event), end="", flush=True)
