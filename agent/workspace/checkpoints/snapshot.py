"""The state of every file, link and folder in a workspace.

Names are relative, but for those in a granted path or an added folder. A folder's ends in a slash.
"""

import contextlib
import errno
import itertools
import operator
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.events import Edit, Version
from inhouse.agent.workspace.files import Workspace
from inhouse.hardware.errors import Problem

Stamp = tuple[int, ...]
"""A file's mode, size, inode and time of change. A watched folder has only its mode."""
MODE, SIZE, INODE, CHANGED, LINKS = range(5)
Listing = tuple[list[str], list[Stamp]]
_stamp_of = operator.attrgetter("st_mode", "st_size", "st_ino", "st_ctime_ns", "st_nlink")


@dataclass(frozen=True)
class Snapshot:
    stamps: Mapping[str, Stamp] = field(default_factory=dict)
    blobs: Mapping[str, str] = field(default_factory=dict)
    """The ids of the contents, for the names whose contents are kept."""
    recent: frozenset[str] = frozenset()
    """The files that changed so shortly before that a further change might get the same stamp."""
    id: str = ""
    ignored: frozenset[str] = frozenset()
    """The outermost files and folders that held no source when the session began."""
    granted: tuple[str, ...] = ()
    """The paths outside the workspace that are watched too."""

    def version(self, name: str) -> Version | None:
        if not (stamp := self.stamps.get(name)):
            return None
        if blob := self.blobs.get(name):  # Put back by another user, a set-id program would gain that user's rights.
            return Version(stamp[MODE] & ~(stat.S_ISUID | stat.S_ISGID), blob)
        return Version(stamp[MODE], stamp=stamp[SIZE:])


class WorkspaceGone(Problem):
    def __init__(self, root: Path) -> None:
        super().__init__(f"The folder {root} was moved or deleted.", "Put it back there to go on, or start a new run.")


def is_file(stamp: Stamp | None) -> bool:
    return stamp is not None and stat.S_ISREG(stamp[MODE])


def is_link(stamp: Stamp | None) -> bool:
    return stamp is not None and stat.S_ISLNK(stamp[MODE])


def is_granted(name: str) -> bool:
    return name.startswith("/")


def folders_of(name: str) -> Iterator[str]:
    """Return the folders that hold `name`, from the outside in."""
    end = 0
    while end := name.find("/", end, -1) + 1:
        yield name[:end]


def innermost(names: Iterable[str]) -> tuple[str, ...]:
    """Sort `names`, and leave out each folder that holds another of them."""
    pairs = itertools.pairwise([*sorted(names), ""])
    return tuple(name for name, following in pairs if not (name.endswith("/") and following.startswith(name)))


def edits_between(then: Snapshot, now: Snapshot, names: Iterable[str]) -> tuple[Edit, ...]:
    edits = (Edit(name, then.version(name), now.version(name)) for name in sorted(names))
    return tuple(edit for edit in edits if edit.before != edit.after)


def restamped(then: Mapping[str, Stamp], now: Mapping[str, Stamp]) -> list[str]:
    """Return the names that are new, gone or stamped anew."""
    if then == now:
        return []
    names = [name for name, stamp in now.items() if then.get(name) != stamp]
    if len(then) + sum(name not in then for name in names) > len(now):
        names += then.keys() - now.keys()
    return names


@dataclass(frozen=True)
class Folder:
    listing: Listing
    stamps: dict[str, Stamp]
    folders: list[str]
    links: dict[str, Stamp]
    """The files with several hard links, stamped with their number too."""


class Scanner:
    """Stamps a workspace. A folder in which nothing has changed costs no more than its system calls."""

    def __init__(self, workspace: Workspace) -> None:
        self._root = workspace.root
        self._identity = _identity(workspace.root)
        self._skipped = {f"{folder}/" for folder in (workspace.root, *workspace.hidden, *workspace.private)}
        self._seen: dict[str, Folder] = {}

    def require_root(self) -> None:
        """Raise WorkspaceGone unless the workspace's path still leads to the same folder."""
        if not self._identity or _identity(self._root) != self._identity:
            raise WorkspaceGone(self._root)

    def stamps(self, granted: Iterable[str] = ()) -> dict[str, Stamp]:
        tops: Listing = ([], [])
        for path in granted:
            with contextlib.suppress(OSError):
                if not Path(path).is_relative_to(self._root):
                    tops[1].append(_stamp_of(os.lstat(path)))
                    tops[0].append(path)
        seen = {"/": self._sorted_out("", tops)}
        stamps = dict(seen["/"].stamps)
        folders = ["", *seen["/"].folders]
        for folder in folders:
            listing = _listing(path_of(self._root, folder))
            known = self._seen.get(folder)
            seen[folder] = known if known and known.listing == listing else self._sorted_out(folder, listing)
            stamps.update(seen[folder].stamps)
            folders += seen[folder].folders
        self.require_root()
        self._seen = seen
        return stamps

    def linked_from_elsewhere(self) -> list[str]:
        """Return the files of the last scan that have a hard link which it did not find, as in a package cache."""
        links = {name: stamp for folder in self._seen.values() for name, stamp in folder.links.items()}
        found = Counter(stamp[INODE] for stamp in links.values())
        return [name for name, stamp in links.items() if found[stamp[INODE]] < stamp[LINKS]]

    def _sorted_out(self, folder: str, listing: Listing) -> Folder:
        found = Folder(listing, {}, [], {})
        for name, stamp in zip(*listing, strict=True):
            if not stat.S_ISDIR(stamp[MODE]):
                found.stamps[folder + name] = stamp[:LINKS]
                if stamp[LINKS] > 1 and is_file(stamp):
                    found.links[folder + name] = stamp
            elif name == ".git":
                found.stamps[f"{folder}.git/"] = (stamp[MODE], 0, stamp[INODE], 0)
            elif path_of(self._root, inner := f"{folder}{name}/") not in self._skipped:
                found.stamps[inner] = stamp[:SIZE]
                found.folders.append(inner)
        return found


def path_of(root: Path, name: str) -> str:
    return name if is_granted(name) else f"{root}/{name}"


def _identity(folder: Path) -> tuple[int, int] | None:
    try:
        status = folder.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def _listing(folder: str) -> Listing:
    """Return the names and stamps of a folder's entries, or none if it cannot be read."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
            return [], []
        raise
    try:
        names = list[str]()
        stamps = list[Stamp]()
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
    """Return a file's bytes or a link's target, or None if it is neither, is unreadable or is over `limit`."""
    with contextlib.suppress(OSError):
        if stamp and stat.S_ISLNK(stamp[MODE]):
            return os.readlink(os.fsencode(path_of(root, name)))  # noqa: PTH115 (a Path would tidy the target)
        if stamp and stat.S_ISREG(stamp[MODE]) and stamp[SIZE] <= limit:
            # It may have become a link or a pipe since it was stamped.
            with os.fdopen(os.open(path_of(root, name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                data = file.read(stamp[SIZE] + 1) or b""
                return data if len(data) <= stamp[SIZE] else None
    return None
