"""The sandbox and the rules that a run in a workspace gets."""

import os
from collections.abc import Callable

from inhouse.agent.guard import Guard
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.workspace import Workspace
from inhouse.hardware import bubblewrap
from inhouse.runtime.bounds import workspace_here
from inhouse.runtime.paths import Paths


def require(paths: Paths) -> None:
    """Refuse a wrong folder or a host without a sandbox, before anything is fetched."""
    workspace_here(paths)
    bubblewrap.require()


def guard_for(workspace: Workspace, paths: Paths, tell: Callable[[str], None], *, yes: bool) -> Guard:
    return Guard(Sandbox(workspace, os.environ))


def described(paths: Paths) -> str:
    """For the doctor. Raises a Problem if no sandbox works."""
    bubblewrap.require()
    return "bubblewrap works"
