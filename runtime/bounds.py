"""What the agent may work on when it is started in the current folder."""

import os
from pathlib import Path

from inhouse.agent.workspace import Workspace
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.paths import Paths
from inhouse.serving.llama.process import socket_folders


def workspace_here(paths: Paths) -> Workspace:
    return workspace_at(Path.cwd().resolve(), paths)


def workspace_at(root: Path, paths: Paths) -> Workspace:
    own = {paths.config, paths.data, paths.cache}
    for private, what in [(Path.home().resolve(), "your home folder"), (Path("/home"), "the home folders")]:
        if private.is_relative_to(root):
            raise UsageProblem(f"{root} holds {what}, which the sandbox hides.", "Change to a project's folder first.")
    if root in (*own, paths.worktrees) or any(map(root.is_relative_to, (paths.checkpoints, paths.sessions))):
        raise UsageProblem(f"{root} holds inhouse's own files.", "Change to a project's folder first.")
    shared = paths.memory_of(project_at(root)).resolve()  # Or the agent could write notes that nobody has approved.
    own |= set() if shared.is_relative_to(paths.data) else {shared}
    return Workspace(root, tuple(folder for folder in (*own, *socket_folders()) if folder.is_relative_to(root)))


def project_at(root: Path) -> Path:
    """The checkout that holds the folder. A repository of dotfiles does not make all of home one project."""
    folders = (folder for folder in (root, *root.parents) if not Path.home().is_relative_to(folder))
    return next((folder for folder in folders if os.path.exists(folder / ".git")), root)
