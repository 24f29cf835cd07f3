"""inhouse sandbox"""

import os
import subprocess
from collections.abc import Sequence

import typer

from inhouse.agent.sandbox import Sandbox
from inhouse.runtime.bounds import workspace_here
from inhouse.runtime.paths import locate


def sandbox(command: Sequence[str]) -> None:
    fence = Sandbox(workspace_here(locate()), os.environ)
    # Through a shell's exec, so that a missing program gives the usual message and status.
    wrapped = fence.wrap(["sh", "-c", 'exec "$@"', "inhouse sandbox", *command])
    raise typer.Exit(subprocess.run(wrapped, env=fence.environment).returncode)
