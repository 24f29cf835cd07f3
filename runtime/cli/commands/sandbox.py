"""inhouse sandbox"""

import contextlib
from collections.abc import Sequence

import typer

from inhouse.runtime.config import sandbox as fences
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.display.terminal import Terminal


def sandbox(command: Sequence[str]) -> None:
    terminal, paths = Terminal(), locate()
    with contextlib.closing(fences.sandbox_for(workspace_here(paths), paths, terminal.note)) as fence:
        running = fence.start(command, stdin=None, stdout=None, stderr=None)
        status = running.wait()
    if running.exceeded:
        terminal.note(f"Stopped at the sandbox's limit of {running.exceeded}.")
    raise typer.Exit(status or 0)
