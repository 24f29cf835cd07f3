"""What the agent may work on when it is started in the current folder."""

import os
from dataclasses import replace
from pathlib import Path

from inhouse.agent.extensions import hook_files
from inhouse.agent.permissions.files import PROJECT_FILES, PROJECT_FOLDER, built_in, files_in, read
from inhouse.agent.permissions.policy import Level, Policy, Source
from inhouse.agent.permissions.rules import Permissions, SandboxSettings
from inhouse.agent.workspace import Workspace
from inhouse.hardware import programs
from inhouse.hardware.errors import UsageProblem
from inhouse.models import offline
from inhouse.runtime.paths import ORGANISATION, Paths
from inhouse.runtime.settings import load
from inhouse.runtime.trust import is_trusted
from inhouse.serving.process import socket_folders

OFFLINE = "the offline setting"


def workspace_here(paths: Paths, folder: Path = Path()) -> Workspace:
    return with_rules(workspace_at(folder.resolve(), paths), paths)


def with_rules(workspace: Workspace, paths: Paths, *more: Source) -> Workspace:
    """A worktree gets the rules of its origin, where the user keeps and trusts them. `more` end their level."""
    root, stand_in = workspace.root, workspace.stand_in
    root = stand_in.origin / root.relative_to(stand_in.worktree) if stand_in else root
    top = project_at(root)
    levels = [(Level.PROJECT, f / PROJECT_FOLDER, f, is_trusted(paths, f)) for f in configured_folders(root)]
    levels += [(Level.USER, paths.config, top, True), (Level.ORGANISATION, ORGANISATION, top, True)]
    sources = [
        Source(level, str(file), read(file), base, trusted)
        for level, folder, base, trusted in levels
        for file in files_in(folder)
    ]
    sources = sorted([*sources, *more], key=lambda source: source.level)
    policy = Policy((built_in("defaults", top), *sources), Path.home().resolve())
    for grant in policy.sandbox.write:
        for own in (paths.config, paths.data, ORGANISATION):
            if own.is_relative_to(os.path.realpath(os.path.expanduser(grant))):
                cause = f"[sandbox] lets commands write to {grant}, and so to the rules and records in {own}."
                raise UsageProblem(cause, "Grant a narrower path in permissions.toml.")
    return replace(workspace, rules=_kept_offline(policy, paths, top) if policy.sandbox.network else policy)


def _kept_offline(policy: Policy, paths: Paths, top: Path) -> Policy:
    load(paths.settings)
    if not offline.imposed():
        return policy
    last = Source(Level.ORGANISATION, OFFLINE, Permissions(sandbox=SandboxSettings(network=False)), top)
    return replace(policy, sources=(*policy.sources, last))


def configured_folders(root: Path) -> list[Path]:
    """Those with a project's settings, outermost first. So a new .git further in cannot shed the outer rules."""
    folders = (folder for folder in (root, *root.parents) if not Path.home().resolve().is_relative_to(folder))
    names = (PROJECT_FOLDER, *PROJECT_FILES)
    return [f for f in folders if any(os.path.exists(f / name) for name in names) or hook_files.shared_in(f)][::-1]


def workspace_at(root: Path, paths: Paths) -> Workspace:
    own = {paths.config, paths.data, paths.cache, ORGANISATION}
    for private, what in [(Path.home().resolve(), "your home folder"), (Path("/home"), "the home folders")]:
        if private.is_relative_to(root):
            raise UsageProblem(f"{root} holds {what}, which the sandbox hides.", "Change to a project's folder first.")
    if root in (*own, paths.worktrees) or any(map(root.is_relative_to, (paths.checkpoints, paths.sessions))):
        raise UsageProblem(f"{root} holds inhouse's own files.", "Change to a project's folder first.")
    programs.WORKSPACES.add(root)
    shared = paths.memory_of(project_at(root)).resolve()  # Or the agent could write notes that nobody has approved.
    own |= set() if shared.is_relative_to(paths.data) else {shared}
    inside = tuple(folder for folder in (*own, *socket_folders()) if folder.is_relative_to(root))
    return Workspace(root, inside, private=tuple({paths.config, paths.data, paths.cache, ORGANISATION} - {*inside}))


def project_at(root: Path) -> Path:
    """The checkout that holds the folder. A repository of dotfiles does not make all of home one project."""
    folders = (folder for folder in (root, *root.parents) if not Path.home().is_relative_to(folder))
    return next((folder for folder in folders if os.path.exists(folder / ".git")), root)
