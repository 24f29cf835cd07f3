"""inhouse sandbox"""

import contextlib
from collections.abc import Sequence

import typer

from inhouse.runtime import fences
from inhouse.runtime.bounds import workspace_here
from inhouse.runtime.paths import locate
from inhouse.runtime.terminal import Terminal


def sandbox(command: Sequence[str]) -> None:
    terminal, paths = Terminal(), locate()
    with contextlib.closing(fences.sandbox_for(workspace_here(paths), paths, terminal.note)) as fence:
        running = fence.start(command, stdin=None, stdout=None, stderr=None)
        status = running.wait()
    if running.exceeded:
        terminal.note(f"Stopped at the sandbox's limit of {running.exceeded}.")
    raise typer.Exit(status or 0)
