"""The sandbox and the rules that a run in a workspace gets."""

import os
from collections.abc import Callable
from pathlib import Path

from inhouse.agent.permissions.guard import Guard
from inhouse.agent.rules.policy import Source
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.tiers import choice
from inhouse.agent.sandbox.tiers.base import Tier
from inhouse.agent.workspace.files import Workspace
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import OFFLINE, with_rules, workspace_here


def require(folder: Path, paths: Paths) -> str:
    """Return the sandbox tier's name.

    Refuse a wrong folder, wrong rules or a host without a sandbox, before anything is fetched.
    """
    if not folder.is_dir():
        raise UsageProblem(f"{folder} is not a folder.", "Name the folder of a project.")
    workspace = workspace_here(paths, folder)
    return choice.choose(workspace.policy.sandbox, workspace.root)[0].name


def guard_for(workspace: Workspace, paths: Paths, tell: Callable[[str], None], *more: Source, yes: bool) -> Guard:
    return Guard(sandbox_for(with_rules(workspace, paths, *more), paths, tell), yes=yes)


def sandbox_for(workspace: Workspace, paths: Paths, tell: Callable[[str], None]) -> Sandbox:
    for name in workspace.policy.ignored:
        tell(f"{name} is not trusted, so it can only tighten the rules. Once you have read it, run: inhouse trust")
    if any(source.name == OFFLINE for source in workspace.policy.sources):
        tell("inhouse is offline, so commands get no network, though the permissions grant it.")
    sandbox = Sandbox(workspace, os.environ, cache=paths.histories)
    if sandbox.tier.name != "bubblewrap":
        tell(f"Sandbox: {_describe_tier(type(sandbox.tier), sandbox.passed_over)}")
    return sandbox


def described(paths: Paths) -> str:
    """Describe the sandbox for `inhouse doctor`. Raise a Problem if none works."""
    here = with_rules(Workspace(Path.cwd().resolve()), paths)
    return _describe_tier(*choice.choose(here.policy.sandbox, here.root))


def _describe_tier(tier: type[Tier], passed_over: Problem | None) -> str:
    better = f" {passed_over.cause} For a better sandbox: {passed_over.remedy}" if passed_over else ""
    return f"{tier.name}. It cannot stop {tier.cannot_stop()}.{better}"
