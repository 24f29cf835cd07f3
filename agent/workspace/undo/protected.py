"""Setting aside the protected files that a command has made. No mount can fence off a path that does not exist yet."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.rules.policy import Level
from inhouse.agent.workspace.checkpoints.recorder import Checkpoints
from inhouse.agent.workspace.checkpoints.snapshot import folders_of
from inhouse.agent.workspace.files import READ_ONLY, Workspace
from inhouse.agent.workspace.git import repository

PLAIN_SETTING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf)"
    r"|user\.(name|email)|remote\..*\.(url|fetch)|branch\..*\.(remote|merge)|init\.defaultbranch"
    r"|extensions\.(objectformat|refstorage)"
)
"""The settings of a new repository that can start no program."""
LEADING_ELSEWHERE = ("commondir", "config.worktree", "modules", "worktrees", "objects/info/alternates")
RUN_BY_GIT = "git would act on this by itself, outside the sandbox."


@dataclass(frozen=True)
class SetAside:
    name: str
    place: Path
    """Where it is now."""
    why: str
    may_ask: bool
    """Whether the user's agreement can bring it back. If not, the rules deny it."""


def set_aside(checkpoints: Checkpoints, new_names: Iterable[str]) -> list[SetAside]:
    """Move the outermost protected ones among `new_names` out of the workspace."""
    moved: dict[str, SetAside] = {}
    for new in sorted(new_names):
        if not checkpoints.is_in_workspace(new) or any(folder[:-1] in moved for folder in folders_of(new)):
            continue
        for name, why, may_ask in list(_protected(checkpoints, new.removesuffix("/"))):
            with contextlib.suppress(OSError):  # What stays is in the report.
                (folder := checkpoints.store.aside(checkpoints.session)).mkdir(parents=True, exist_ok=True)
                place = Path(tempfile.mkdtemp(dir=folder), Path(name).name)
                _move(checkpoints.workspace, checkpoints.workspace.root / name, place)
                moved[name] = SetAside(name, place, why, may_ask)
    return list(moved.values())


def put_back(workspace: Workspace, file: SetAside) -> bool:
    """Return a file to its place, and return whether that was still free."""
    with contextlib.suppress(OSError):
        if not os.path.lexists(workspace.root / file.name):
            _move(workspace, file.place, workspace.root / file.name)
            return True
    return False


def _move(workspace: Workspace, source: Path, destination: Path) -> None:
    for folder in (source.parent, destination.parent):
        if workspace.root_of(folder):
            if folder.resolve() != folder:
                raise OSError("A link is in the way.")
            if not os.access(folder, os.W_OK):  # The command may have locked the folder behind it.
                folder.chmod(folder.stat().st_mode | 0o700)
    shutil.move(source, destination)


def _protected(checkpoints: Checkpoints, name: str) -> Iterator[tuple[str, str, bool]]:
    """Return what is protected of a new file or folder, with the reason, and whether the user may be asked."""
    workspace = checkpoints.workspace
    last = name.rpartition("/")[2].lower()
    # Packages bring their authors' settings along, and nothing looks for any there.
    is_installed = bool(checkpoints.coverage.rebuildable(name))
    if last in READ_ONLY and not is_installed:
        if last == ".git":
            yield from ((part, RUN_BY_GIT, True) for part in _active_parts(workspace.root, name))
        else:
            yield name, f"It belongs to {READ_ONLY[last]}.", False
    elif checkpoints.may_be_restricted(name):
        verdict = workspace.restriction(name, writing=True)
        is_built_in = verdict.level == Level.DEFAULT
        is_environment = last == ".env" and os.path.exists(workspace.root / name / "pyvenv.cfg")
        if verdict.decision != "allow" and not (is_built_in and (is_installed or is_environment)):
            yield name, verdict.why, is_built_in or verdict.decision == "ask"


def _active_parts(root: Path, name: str) -> Iterator[str]:
    """Return the parts of a new .git that make git run a program, or look somewhere else."""
    folder = root / name
    if folder.is_symlink() or not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
        yield name
        return
    yield from (f"{name}/{part}" for part in LEADING_ELSEWHERE if os.path.lexists(folder / part))
    hooks = folder / "hooks"
    settings = folder / "config"
    if hooks.is_symlink() or (hooks.exists() and not (hooks.is_dir() and os.access(hooks, os.R_OK))):
        yield f"{name}/hooks"
    else:
        yield from (f"{name}/hooks/{hook.name}" for hook in hooks.glob("*") if hook.suffix != ".sample")
    if os.path.lexists(settings):
        keys = repository.setting_names(root, settings) if settings.is_file() and not settings.is_symlink() else None
        if keys is None or not all(map(PLAIN_SETTING.fullmatch, keys)):
            yield f"{name}/config"
