"""The state of every file, link and folder in a workspace. Names are relative, and a folder's ends in a slash."""

import contextlib
import errno
import operator
import os
import stat
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.events import Version
from inhouse.agent.workspace import Workspace, is_cache

Stamp = tuple[int, ...]
"""The mode. For all but a watched folder also the size, the inode, and the time of the last change."""
MODE, SIZE, INODE, CHANGED = range(4)
Listing = tuple[list[str], list[Stamp]]
_stamp_of = operator.attrgetter("st_mode", "st_size", "st_ino", "st_ctime_ns")


@dataclass(frozen=True)
class Snapshot:
    stamps: Mapping[str, Stamp] = field(default_factory=dict)
    blobs: Mapping[str, str] = field(default_factory=dict)
    """The ids of the contents, for the names whose contents are kept."""
    recent: frozenset[str] = frozenset()
    """Changed so shortly before that a further change might get the same stamp."""
    id: str = ""

    def version(self, name: str) -> Version | None:
        if not (stamp := self.stamps.get(name)):
            return None
        if blob := self.blobs.get(name):  # Put back by another user, a set-id program would gain that user's rights.
            return Version(stamp[MODE] & ~(stat.S_ISUID | stat.S_ISGID), blob)
        return Version(stamp[MODE], stamp=stamp[SIZE:])


def restamped(then: Mapping[str, Stamp], now: Mapping[str, Stamp]) -> list[str]:
    """The names that are new, gone or stamped anew."""
    if then == now:
        return []
    names = [name for name, stamp in now.items() if then.get(name) != stamp]
    if len(then) + sum(name not in then for name in names) > len(now):
        names += then.keys() - now.keys()
    return names


class Scanner:
    """Stamps a workspace. A folder in which nothing has changed costs no more than its system calls."""

    def __init__(self, workspace: Workspace) -> None:
        self._root = workspace.root
        self._hidden = {f"{folder.relative_to(workspace.root)}/" for folder in workspace.hidden}
        self._seen: dict[str, tuple[Listing, dict[str, Stamp], list[str]]] = {}

    def stamps(self, watched: Container[str]) -> dict[str, Stamp]:
        """Caches are left out. A `watched` folder does not become one, or a tag would pass for its deletion."""
        stamps: dict[str, Stamp] = {}
        folders = [""]
        for folder in folders:
            listing, seen = _listing(f"{self._root}/{folder}"), self._seen.get(folder)
            if not seen or seen[0] != listing:
                seen = self._seen[folder] = (listing, *self._sorted_out(folder, listing, watched))
            stamps.update(seen[1])
            folders += seen[2]
        return stamps

    def _sorted_out(self, folder: str, listing: Listing, watched: Container[str]) -> tuple[dict[str, Stamp], list[str]]:
        stamps, folders = {}, []
        for name, stamp in zip(*listing, strict=True):
            if not stat.S_ISDIR(stamp[MODE]):
                stamps[folder + name] = stamp
            elif name == ".git":
                stamps[f"{folder}.git/"] = (stamp[MODE], 0, stamp[INODE], 0)
            elif (inner := f"{folder}{name}/") in self._hidden:
                continue
            elif inner in watched or not is_cache(f"{self._root}/{folder}{name}"):
                stamps[inner] = stamp[:SIZE]
                folders.append(inner)
        return stamps, folders


def _listing(folder: str) -> Listing:
    """Empty for a folder that cannot be read."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
            return [], []
        raise
    try:
        names, stamps = list[str](), list[Stamp]()
        for name in os.listdir(descriptor):  # noqa: PTH208 (the kernel would walk the whole path for each file)
            try:
                stamps.append(_stamp_of(os.lstat(name, dir_fd=descriptor)))
            except OSError:
                continue
            names.append(name)
        return names, stamps
    finally:
        os.close(descriptor)


def content_of(root: Path, name: str, stamp: Stamp | None, limit: int) -> bytes | None:
    """A file's bytes or a link's target. None if it is neither, is unreadable or is over `limit`."""
    with contextlib.suppress(OSError):
        if stamp and stat.S_ISLNK(stamp[MODE]):
            return os.readlink(os.fsencode(f"{root}/{name}"))  # noqa: PTH115 (a Path would tidy the target)
        if stamp and stat.S_ISREG(stamp[MODE]) and stamp[SIZE] <= limit:
            # It may have become a link or a pipe since it was stamped.
            with os.fdopen(os.open(f"{root}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                data = file.read(stamp[SIZE] + 1) or b""
                return data if len(data) <= stamp[SIZE] else None
    return None
