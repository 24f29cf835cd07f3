"""inhouse sandbox"""

import contextlib
from collections.abc import Sequence

import typer

from inhouse.agent.workspace import ToolError
from inhouse.hardware.errors import Problem
from inhouse.runtime import fences
from inhouse.runtime.bounds import workspace_here
from inhouse.runtime.paths import locate
from inhouse.runtime.terminal import Terminal


def sandbox(command: Sequence[str]) -> None:
    terminal = Terminal()
    with contextlib.closing(fences.sandbox_for(workspace_here(locate()), terminal.note)) as fence:
        try:
            running = fence.start(command, stdin=None, stdout=None, stderr=None)
        except ToolError as error:
            raise Problem(str(error), "Have the rules name folders, rather than many files.") from error
        status = running.wait()
    if running.exceeded:
        terminal.note(f"Stopped at the sandbox's limit of {running.exceeded}.")
    raise typer.Exit(status or 0)
