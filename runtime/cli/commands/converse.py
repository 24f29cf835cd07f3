"""Bare inhouse"""

import asyncio
import contextlib
import functools
import os
import signal
import threading
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import typer

from inhouse.agent.extensions import slash
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.runtime.cli import slash_commands
from inhouse.runtime.config.paths import locate
from inhouse.runtime.display.terminal import Terminal, styled
from inhouse.runtime.repl import shell
from inhouse.runtime.repl.completing import PromptCompleter
from inhouse.runtime.repl.repl import Repl
from inhouse.runtime.repl.typed_history import TypedHistory
from inhouse.runtime.session import added_folders, history, trail, typed_lines

HINT = "Say what to do. @ names a file, ! runs a command, and /help has the rest."
SHORTCUTS = {"c-o": "/show", "s-tab": "/plan"}


def converse(
    first: str, check: str | None, flags: Mapping[str, object], *, yes: bool, goes_on: bool, add: Sequence[Path]
) -> None:
    if os.environ.get("TERM") == "dumb" or not os.isatty(2):
        raise UsageProblem("A conversation needs a terminal that can move its cursor.", 'Run: inhouse run "TASK"')
    paths = locate()
    terminated = _watch_for_termination()
    last = history.find(paths, None) if goes_on else None
    _greet(Path.cwd().resolve())
    added = added_folders.with_more((), add, Path.cwd().resolve(), paths, Terminal().note)
    with (
        asyncio.Runner() as runner,
        contextlib.closing(Repl(paths, runner, flags, check, yes=yes, added=added)) as repl,
    ):
        repl.go_on_from(last)
        typed = TypedHistory(typed_lines.file_of(paths, repl.folder), repl.has_secret)
        with contextlib.suppress(slash_commands.ExitRepl):
            while (line := first or _next_line(repl, typed)) is not None:
                first = ""
                try:
                    _act(repl, line)
                except Problem as problem:
                    repl.terminal.problem(problem)
                except OSError as error:
                    repl.terminal.note(str(error), "bold red")
                except (KeyboardInterrupt, typer.Abort):
                    repl.terminal.note("\nStopped.", "yellow")
                if terminated.is_set():
                    raise KeyboardInterrupt
        if repl.conversation.last:
            repl.terminal.note("\nTo go on with this conversation, run: inhouse --continue", "dim")


def _greet(folder: Path) -> None:
    home = Path.home().resolve()
    place = Path("~", folder.relative_to(home)) if folder.is_relative_to(home) else folder
    title = styled(("inhouse", "bold cyan"), (f" {version('inhouse')} in {place}", "dim"))
    Terminal().show([title, styled((HINT, "dim"))])


def _next_line(repl: Repl, typed: TypedHistory) -> str | None:
    commands = {name: about for name, (_, about) in slash_commands.described(repl).items()}
    completer = PromptCompleter(repl.folder, commands, functools.partial(slash_commands.arguments, repl))
    line = repl.runner.run(repl.box.message(typed, completer, SHORTCUTS))
    return None if line is None else line.strip()


def _act(repl: Repl, line: str) -> None:
    if line and line != "/plan":  # The rule above the prompt shows that.
        repl.echo(line)
    name, rest = slash.split(line)
    if line in ("!", "!!"):
        raise UsageProblem("There is no command to run.", f"Type one after it, as in: {line}git status")
    if line.startswith("!"):
        programs = trail.programs(repl.conversation.masks.masked(line.lstrip("!")))
        fields = {"folder": str(Path.cwd()), "programs": programs, "outside": True}
        trail.send(repl.conversation.settings.trail, "typed", fields)
        repl.shared += filter(None, [shell.run(line[1:], repl.terminal)])
    elif name or line == "/":
        repl.conversation.jobs.record_writes()
        slash_commands.run_command(repl, name or "help", rest)
    elif line:
        repl.say(line)


def _watch_for_termination() -> threading.Event:
    """Return an event that SIGTERM and SIGHUP set. They arrive as Ctrl-C does, which stops only what is under way."""
    terminated = threading.Event()

    def end(*_: object) -> None:
        terminated.set()
        signal.raise_signal(signal.SIGINT)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, end)
    return terminated
