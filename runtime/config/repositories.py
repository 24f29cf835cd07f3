"""Which folder holds a project's memory. A repository keeps its folder when it is moved, and in all its worktrees.

A repository is recognised by its git folder's inode and age together, so nothing is written into it. A path or an inode
alone may later belong to another repository, and a first commit is common to all projects of one template.
"""

import hashlib
import itertools
import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from inhouse.agent.sandbox.view import repository_of, short_file
from inhouse.agent.workspace.disk import replace_file
from inhouse.agent.workspace.files import SHARED_MEMORY
from inhouse.runtime.config.paths import Paths, name_for

RECORDS = "repositories.json"


@dataclass(frozen=True)
class Repository:
    name: str
    """The name of its folder of notes, which never changes."""
    git: str
    """Where its git folder was last seen."""
    remote: str
    """A hash of its first remote's address, by which a new clone in the same place gets the same notes."""


def memory_of(paths: Paths, project: Path) -> Path:
    """Return the folder of a project's notes, which need not exist."""
    records = _read(paths)
    by_path = _unclaimed(paths, records, project)
    git = repository_of(project)
    if git is None or (by_path.is_symlink() and main_checkout(project) != project):
        return by_path  # Release 0.1.0 let a worktree share notes of its own.
    if known := _recognised(records, git):
        return by_path.with_name(known.name)
    return _unclaimed(paths, records, main_checkout(project))


def claim_memory(paths: Paths, project: Path) -> Path:
    """Return the folder of a project's notes, and record whose it is. The caller holds a lock."""
    git = repository_of(project)
    if git is None:
        return memory_of(paths, project)
    records = _read(paths)
    current = Repository(memory_of(paths, main_checkout(project)).name, str(git), _remote(git))
    own_id = _id_of(git)
    if own_id and records.get(own_id) != current:
        kept = {key: each for key, each in records.items() if _is_needed(paths, each)}
        _write(paths, kept | {own_id: current})
    return memory_of(paths, project)


def memory_by_path(paths: Paths, project: Path) -> Path:
    """Return the folder that a project's notes would have if it were in no repository."""
    return _unclaimed(paths, _read(paths), project)


def memories_in(paths: Paths, folder: Path) -> set[Path]:
    """Return the folders of notes of a project and of the repositories below it, even if they are gone.

    A worktree has none, since its notes are its main checkout's.
    """
    below = {paths.memory / "projects" / each.name for each in _read(paths).values() if _is_in(each, folder)}
    return {*below, memory_of(paths, folder) if main_checkout(folder) == folder else memory_by_path(paths, folder)}


def forget(paths: Paths, folder: Path) -> None:
    """Delete the records of the repositories in a folder. The caller holds a lock."""
    records = _read(paths)
    kept = {key: each for key, each in records.items() if not _is_in(each, folder)}
    if kept != records:
        _write(paths, kept)


def shared_memory(paths: Paths, project: Path) -> Path | None:
    """Return the folder that the project's folder of notes is a link to, if it is one.

    A link into a checkout names the place where that was. If the repository has since moved, so have the notes.
    """
    own = memory_of(paths, project)
    if not own.is_symlink():
        return None
    target = own.readlink()
    if target.name == SHARED_MEMORY and repository_of(target.parent) != repository_of(project):
        return main_checkout(project) / SHARED_MEMORY
    return own.resolve()


def main_checkout(project: Path) -> Path:
    """Return the checkout of which the project is a worktree, or else the project."""
    git = repository_of(project)
    return git.parent if git and git.name == ".git" else project


def _recognised(records: dict[str, Repository], git: Path) -> Repository | None:
    """Return a repository's record. In its old place, a new clone or a restored backup of it counts as the same."""
    own_id = _id_of(git)
    if own_id in records:
        return records[own_id]
    for known_id, known in records.items():
        is_restored = known_id.partition("-")[2] == own_id.partition("-")[2]
        if known.git == str(git) and (is_restored or (known.remote and known.remote == _remote(git))):
            return known
    return None


def _unclaimed(paths: Paths, records: dict[str, Repository], project: Path) -> Path:
    """Return the folder that is named after the project's path, with a number if a repository has that already."""
    first = name_for(project)
    claimed = {each.name for each in records.values()}
    names = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
    return paths.memory / "projects" / next(name for name in names if name not in claimed)


def _is_in(repository: Repository, folder: Path) -> bool:
    return Path(repository.git).is_relative_to(folder)


def _is_needed(paths: Paths, repository: Repository) -> bool:
    return os.path.exists(repository.git) or os.path.lexists(paths.memory / "projects" / repository.name)


def _id_of(git: Path) -> str:
    """Return the git folder's inode and the time of its description, which git writes once. It is empty without one."""
    try:
        return f"{git.stat().st_ino}-{(git / 'description').stat().st_mtime_ns}"
    except OSError:
        return ""


def _remote(git: Path) -> str:
    address = re.search(r"(?m)^\s*url\s*=\s*(.+)", short_file(git / "config"))
    return hashlib.sha256(address[1].encode()).hexdigest() if address else ""


def _read(paths: Paths) -> dict[str, Repository]:
    """Return the records by id. If they are lost, each project is known by its path again."""
    try:
        return {key: Repository(**fields) for key, fields in json.loads((paths.memory / RECORDS).read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _write(paths: Paths, records: dict[str, Repository]) -> None:
    fields = {key: asdict(each) for key, each in records.items()}
    replace_file(paths.memory / RECORDS, json.dumps(fields, indent=2).encode())
