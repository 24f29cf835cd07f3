"""Which folder holds a project's memory. A repository keeps its folder when it is moved, and in all its worktrees.

A repository is recognised by a random id in its git folder. A path or an inode may later belong to another repository,
and a first commit is common to all projects that were made from one template.
"""

import contextlib
import hashlib
import itertools
import json
import os
import re
import secrets
from dataclasses import asdict, dataclass
from pathlib import Path

from inhouse.agent.sandbox.view import repository_of, short_file
from inhouse.agent.workspace.disk import replace_file
from inhouse.agent.workspace.files import SHARED_MEMORY
from inhouse.runtime.config.paths import Paths, name_for

ID_FILE = "inhouse-id"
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
    if known := _recognised(records, git) or _cloned_again(records, git):
        return by_path.with_name(known.name)
    return _unclaimed(paths, records, main_checkout(project))


def claim_memory(paths: Paths, project: Path) -> Path:
    """Return the folder of a project's notes, and record whose it is. The caller holds a lock.

    A repository that cannot be written is known by its path.
    """
    git = repository_of(project)
    if git is None:
        return memory_of(paths, project)
    records = _read(paths)
    current = Repository(memory_of(paths, main_checkout(project)).name, str(git), _remote(git))
    own_id = _id_of(git)
    if not own_id or (own_id in records and not _recognised(records, git)):
        own_id = secrets.token_hex(16)
        with contextlib.suppress(OSError):
            replace_file(git / ID_FILE, f"{own_id}\n".encode())
    if _id_of(git) == own_id and records.get(own_id) != current:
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
    """Return a repository's record. A copy has the same id, but no record as long as the original is in its place."""
    known = records.get(_id_of(git))
    is_copy = known and _id_of(Path(known.git)) == _id_of(git) and not git.samefile(known.git)
    return None if is_copy else known


def _cloned_again(records: dict[str, Repository], git: Path) -> Repository | None:
    earlier = (each for each in records.values() if each.git == str(git))
    return next((each for each in earlier if each.remote and each.remote == _remote(git)), None)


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
    found = re.fullmatch("[0-9a-f]{32}", short_file(git / ID_FILE))
    return found[0] if found else ""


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
