"""Which folders may be added to a conversation, to be worked in beside its own."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from inhouse.agent.sandbox.view import SYSTEM
from inhouse.agent.workspace.files import READ_ONLY
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_at, workspace_here

SHARED = (*SYSTEM, "/tmp", "/var", "/var/tmp", "/run")
KERNEL = ("/dev", "/proc", "/sys")
NAME_ONE = "Name the folder of a project."


def is_intact(folder: Path) -> bool:
    """Say whether a folder is still there. A run in the folder above could have put a link in its place."""
    return folder.is_dir() and folder.resolve() == folder


def still_there(added: Sequence[Path], tell: Callable[[str], None]) -> tuple[Path, ...]:
    """Return the folders that are intact, and tell of the others."""
    for folder in added:
        if not is_intact(folder):
            tell(f"The added folder {folder} is gone, or has become a link, so the conversation goes on without it.")
    return tuple(filter(is_intact, added))


def typed_names(words: str) -> list[str]:
    """Return the one folder, or none, that is named after /add-dir. It may have quotes around it."""
    return [words.strip("\"'")] if words else []


def place_of(name: str | os.PathLike[str], root: Path) -> Path:
    """Return the real path of a folder that the user has named from `root`. Raise UsageProblem if there is none."""
    place = root / os.path.expanduser(name)
    if not (os.fspath(name) and os.path.isdir(place)):  # noqa: PTH112 (pathlib's may raise)
        raise UsageProblem(f"{os.fspath(name)!r} is not a folder, seen from {root}.", NAME_ONE)
    return place.resolve()


def with_more(
    added: Sequence[Path],
    names: Iterable[str | os.PathLike[str]],
    root: Path,
    paths: Paths,
    tell: Callable[[str], None],
) -> tuple[Path, ...]:
    """Return the added folders with the named ones, none within another. Raise UsageProblem if one cannot be added."""
    for folder in (place_of(name, root) for name in names):
        if around := next(filter(folder.is_relative_to, (root, *added)), None):
            if folder not in added:
                tell(f"{folder} need not be added, since the agent works in all of {around}.")
            continue
        _require_fit(folder, root, paths)
        added = [*(each for each in added if not each.is_relative_to(folder)), folder]
    return tuple(added)


def _require_fit(folder: Path, root: Path, paths: Paths) -> None:
    if workspace_at(root, paths).home:
        raise UsageProblem("No folder can be added in the home folder.", "Start inhouse in a project's folder.")
    is_system = folder in (Path(name).resolve() for name in SHARED) or any(map(folder.is_relative_to, KERNEL))
    if is_system or Path.home().resolve().is_relative_to(folder):
        raise UsageProblem(f"{folder} is too wide to add: it holds your home folder or the system's files.", NAME_ONE)
    if root.is_relative_to(folder):
        raise UsageProblem(f"{folder} holds the folder that the agent works in.", "Start inhouse there, or add a part.")
    if protected := READ_ONLY.keys() & {part.lower() for part in folder.parts}:
        raise UsageProblem(f"{folder} cannot be added: the agent may not change {min(protected)}.", NAME_ONE)
    try:
        workspace_at(folder, paths)
    except UsageProblem as problem:
        raise UsageProblem(problem.cause, NAME_ONE) from problem
    workspace_here(paths, folder)  # A fault in its rules is reported now, and not in the middle of a turn.
