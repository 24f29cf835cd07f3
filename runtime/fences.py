"""The sandbox and the rules that a run in a workspace gets."""

import os
from collections.abc import Callable

from inhouse.agent.guard import Guard
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.workspace import Workspace
from inhouse.hardware import bubblewrap
from inhouse.runtime.bounds import with_rules, workspace_here
from inhouse.runtime.paths import Paths


def require(paths: Paths) -> None:
    """Refuse a wrong folder, wrong rules or a host without a sandbox, before anything is fetched."""
    workspace_here(paths)
    bubblewrap.require()


def guard_for(workspace: Workspace, paths: Paths, tell: Callable[[str], None], *, yes: bool) -> Guard:
    return Guard(sandbox_for(with_rules(workspace, paths), tell), yes=yes)


def sandbox_for(workspace: Workspace, tell: Callable[[str], None]) -> Sandbox:
    for name in workspace.policy.ignored:
        tell(f"{name} is not trusted, so it can only tighten the rules. Once you have read it, run: inhouse trust")
    return Sandbox(workspace, os.environ)


def described(paths: Paths) -> str:
    """For the doctor. Raises a Problem if no sandbox works."""
    bubblewrap.require()
    return "bubblewrap works"
