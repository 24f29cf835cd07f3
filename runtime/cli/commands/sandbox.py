"""inhouse sandbox"""

import contextlib
from collections.abc import Sequence

import typer

from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.config.sandbox import sandbox_for
from inhouse.runtime.display.terminal import Terminal


def sandbox(command: Sequence[str]) -> None:
    terminal = Terminal()
    paths = locate()
    with contextlib.closing(sandbox_for(workspace_here(paths), paths, terminal.note)) as opened:
        opened.git.is_enabled = True
        running = opened.start(command, stdin=None, stdout=None, stderr=None, activated=True)
        status = running.wait()
        if status and (explanation := opened.tier.view.proxy.explanation()):
            terminal.note(explanation)
        for change in opened.git.propose():
            opened.git.publish(change)
        for note in opened.git.take_notes():
            terminal.note(note.strip("[]"))
    if running.exceeded:
        terminal.note(f"Stopped at the sandbox's limit of {running.exceeded}.")
    raise typer.Exit(status or 0)
