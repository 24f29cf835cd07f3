"""The state of every file, link and folder in a workspace. Names are relative, and a folder's ends in a slash."""

import contextlib
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.events import Version
from inhouse.agent.workspace import Workspace, is_cache

Stamp = tuple[int, ...]
"""The mode. For all but a watched folder also the size, the inode, and the time of the last change."""
MODE, SIZE, INODE, CHANGED = range(4)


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


def stamps_of(workspace: Workspace, watched: Mapping[str, Stamp]) -> dict[str, Stamp]:
    """Caches are left out. A folder that is `watched` does not become one, or a tag would pass for its deletion."""
    stamps: dict[str, Stamp] = {}
    hidden = {f"{folder.relative_to(workspace.root)}/" for folder in workspace.hidden}
    folders = [""]
    for folder in folders:
        with contextlib.suppress(PermissionError, FileNotFoundError, NotADirectoryError), contextlib.ExitStack() as end:
            if len(os.fsencode(path := f"{workspace.root}/{folder}")) >= 4096:
                continue
            # Through a descriptor, the kernel does not walk the whole path for each file.
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            end.callback(os.close, descriptor)
            for name in os.listdir(descriptor):  # noqa: PTH208
                try:
                    found = os.lstat(name, dir_fd=descriptor)
                except OSError:
                    continue
                if (mode := found.st_mode) & 0o170000 != stat.S_IFDIR:
                    stamps[folder + name] = (mode, found.st_size, found.st_ino, found.st_ctime_ns)
                elif name == ".git":
                    stamps[f"{folder}.git/"] = (mode, 0, found.st_ino, 0)
                elif (inner := f"{folder}{name}/") not in hidden and (inner in watched or not is_cache(path + name)):
                    stamps[inner] = (mode,)
                    folders.append(inner)
    return stamps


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
