"""Telling the run's changes from those that someone else made at the same time."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from inhouse.agent.events import GitChange
from inhouse.agent.workspace.checkpoints.snapshot import INODE, Snapshot, folders_of, is_file, path_of


class CommandWrites(Protocol):
    """What one command has written to."""

    @property
    def is_traced(self) -> bool: ...

    def include(self, path: str) -> bool: ...

    def may_include(self, path: str) -> bool: ...

    def reach(self, path: str) -> bool: ...


def always(name: str) -> bool:
    return True


def never(name: str) -> bool:
    return False


@dataclass(frozen=True)
class Author:
    """What is known beforehand of whatever acts in a step. Its sandboxed commands are traced besides."""

    paths: Collection[str] = ()
    """The names that it writes itself. A folder stands for all that is in it."""
    moved: Collection[str] = ()
    """The paths that it only moves. All others get a copy, whatever their kind."""
    writes_unseen: bool = False
    """Whether it can write anywhere without being traced, as a tool of an MCP server can."""
    assumed: Callable[[str], bool] = always
    """Returns whether a change to a file counts as its own, if not all could be traced."""
    is_trusted: bool = False
    """Whether what it writes unseen may be a protected file, as for the user's own hooks."""
    git: tuple[GitChange, ...] = ()
    """The changes that it is about to make to repositories."""
    takes_back: tuple[int, ...] = ()
    """The numbers of the steps that it undoes."""
    leaves_no_trace: bool = False
    """Whether what its last command did to files and in git is taken back. Large caches stay, as no part of the run."""


UNKNOWN = Author(writes_unseen=True)
CHECK = JOBS = Author(assumed=never)
FOUND_CHECK = Author(assumed=never, leaves_no_trace=True)


def traced_to(
    writes: Sequence[CommandWrites],
    paths: Collection[str],
    root: Path,
    names: Iterable[str],
    then: Snapshot,
    now: Snapshot,
) -> set[str]:
    """Return the changed `names` that commands wrote, that are among `paths`, or are hard links to one of those."""
    known = {*paths, *(folder for name in paths for folder in folders_of(name))}
    own = set()
    others = []
    for name in names:
        path = path_of(root, name).removesuffix("/")
        is_named = name in known or any(folder in paths for folder in folders_of(name))
        if is_named or any(each.include(path) for each in writes):
            own.add(name)
        else:
            others.append(name)
    inodes = {stamps[name][INODE] for stamps in (then.stamps, now.stamps) for name in own if is_file(stamps.get(name))}
    for name in others:
        before = then.stamps.get(name)
        after = now.stamps.get(name)
        if (
            before
            and after
            and is_file(after)
            and before[INODE : INODE + 1] == after[INODE : INODE + 1]
            and after[INODE] in inodes
        ):
            own.add(name)
    return own
