"""Finding what in the checkout a command may not read or change. It is done anew for each command."""

import contextlib
import hashlib
import os
import stat
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.rules.policy import Level
from inhouse.agent.sandbox.view import SandboxView
from inhouse.agent.secrets.dummies import ENV_FILE, with_dummy_values
from inhouse.agent.workspace.disk import read_file, replace_file
from inhouse.agent.workspace.files import READ_ONLY

SECRET_BYTES = 2**16
SETTLED_NANOSECONDS = 2 * 10**9


@dataclass(frozen=True)
class ProtectedPaths:
    pinned: tuple[Path, ...] = ()
    """Folders that may not be renamed, since a protected path further in would be left behind."""
    read_only: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    sockets: tuple[Path, ...] = ()
    """The host's, wherever in view they are. A read-only mount does not keep a command from connecting."""
    replaced: tuple[tuple[Path, Path], ...] = ()
    """Parts of repositories, each with the read-only copy that is shown in its place."""
    dummies: Mapping[Path, Path] = field(default_factory=dict)
    """The hidden .env files, each with the file of dummy values that is shown in its place."""
    is_read_only: bool = False
    """Whether the workspace and the granted paths are read-only as a whole."""
    is_offline: bool = False
    """Whether the granted network and ports are closed."""
    writable_copies: tuple[tuple[Path, Path], ...] = ()
    """Folders such as .git, each with the copy that commands change in its place."""


@dataclass(frozen=True)
class FolderListing:
    stamp: tuple[int, int] | None
    folders: list[str]
    suspects: list[str]


class Survey:
    """Finds the protected paths. Only folders that have changed are listed again, and caches are not skipped."""

    def __init__(self, view: SandboxView) -> None:
        self._view = view
        self._workspace = view.workspace
        self._listings: dict[str, FolderListing] = {}
        self._sockets: list[Path] = []
        self._is_first = True
        self.checkouts: list[Path] = []
        """The folders that had a .git at the last survey."""
        self._env_files: set[Path] = set()
        self._learnt: dict[Path, int] = {}
        above = (part for top in view.surveyed for name in self._workspace.spellings(top) for part in Path(name).parts)
        self._judges_all = any(map(self._workspace.policy.suspect_names.fullmatch, above))

    def protected_paths(self, *, lasting: bool = False, guarded: Collection[Path] = ()) -> ProtectedPaths:
        """Survey the checkout. The `guarded` paths become read-only too.

        A `lasting` command could move a folder just while the next one's mounts are made.
        """
        roots = self._workspace.roots
        read_only = set(filter(os.path.exists, guarded))
        hidden = set(filter(Path.exists, self._workspace.hidden))
        pinned = {parent for path in (*hidden, *read_only) for parent in path.parents}
        self.checkouts = []
        folders = list(map(str, self._view.surveyed))
        for folder in folders:
            if not (listing := self._listing(folder)):
                hidden.update([Path(folder)] if os.path.exists(folder) and Path(folder) not in roots else ())
                continue
            closed = set[str]()
            if ".git" in listing.suspects:
                self.checkouts.append(Path(folder))
            for path in (Path(folder, name) for name in listing.suspects):
                if (fence := self._fence(path)) and (real := Path(os.path.realpath(path))).exists():
                    is_hidden, goes_by_name = fence
                    is_within = any(map(real.is_relative_to, self._view.surveyed if is_hidden else roots))
                    if is_within and not self._workspace.root.is_relative_to(real):
                        (hidden if is_hidden else read_only).add(real)
                        self._env_files.update([real] if ENV_FILE.fullmatch(path.name) else ())
                        pinned.update(real.parents if lasting or real != path or not goes_by_name else ())
                    closed.update([path.name] if is_hidden or path.name == ".git" else ())
            folders += (f"{folder}/{name}" for name in listing.folders if name not in closed)
        self._is_first = False
        for path in hidden.difference(self._workspace.hidden):
            self._learn(path)

        def outermost(paths: set[Path], fenced: set[Path]) -> tuple[Path, ...]:
            return tuple(sorted(path for path in paths if fenced.isdisjoint(path.parents)))

        pinned = {folder for folder in pinned - hidden - read_only if self._workspace.root_of(folder.parent)}
        return ProtectedPaths(
            outermost(pinned, hidden | read_only),
            outermost(read_only - hidden, hidden | read_only),
            outermost(hidden, hidden),
            outermost(set(self._host_sockets()), hidden),
        )

    def dummies(self, hidden: Collection[Path], folder: Path) -> dict[Path, Path]:
        """Write to `folder` a stand-in for each .env file among the `hidden` paths. Return them by the real files."""
        dummies = {}
        for path in filter(os.path.isfile, self._env_files.intersection(hidden)):
            with contextlib.suppress(OSError):
                data = with_dummy_values(read_file(path, SECRET_BYTES).decode("utf-8-sig", errors="replace")).encode()
                dummy = folder / hashlib.sha256(data).hexdigest()
                if not dummy.exists():
                    replace_file(dummy, data)
                dummies[path] = dummy
        return dummies

    def _fence(self, path: Path) -> tuple[bool, bool] | None:
        """Return whether a protected path is hidden rather than read-only, and whether it would be in any folder."""
        if path in self._workspace.hidden:
            return True, False
        for writing in (False, True):
            verdict = self._workspace.restriction(path, writing=writing)
            is_environment = verdict.level == Level.DEFAULT and os.path.exists(path / "pyvenv.cfg")  # Named .env.
            if verdict.rule and verdict.decision != "allow" and not is_environment:
                return not writing, self._workspace.restriction(path.name, writing=writing).decision != "allow" and (
                    not any("/" in pattern[:-1] for pattern in verdict.rule.path)
                )
            if path.name.lower() in READ_ONLY:
                return False, True
        return None

    def _listing(self, folder: str) -> FolderListing | None:
        is_suspect = self._workspace.policy.suspect_names.fullmatch
        try:
            status = os.lstat(folder)
            stamp = (status.st_ino, status.st_ctime_ns)
            if (known := self._listings.get(folder)) and known.stamp == stamp:
                return known
            # A folder that changed just now could change again, and get the same time.
            listing = FolderListing(
                stamp if time.time_ns() - status.st_ctime_ns > SETTLED_NANOSECONDS else None, [], []
            )
            if not os.access(folder, os.X_OK):
                return None
            for entry in os.scandir(folder):
                name = entry.name
                if entry.is_dir(follow_symlinks=False):
                    listing.folders.append(name)
                elif self._is_first and not entry.is_file(follow_symlinks=False) and not entry.is_symlink():
                    self._sockets.append(Path(entry.path))
                if self._judges_all or is_suspect(name) or name.lower() in READ_ONLY:
                    listing.suspects.append(name)
        except OSError:
            return None
        self._listings[folder] = listing
        return listing

    def _learn(self, path: Path) -> None:
        with contextlib.suppress(OSError):
            status = path.lstat()
            if stat.S_ISREG(status.st_mode) and self._learnt.get(path) != status.st_ctime_ns:
                self._learnt[path] = status.st_ctime_ns
                self._workspace.masks.learn_file(read_file(path, SECRET_BYTES).decode("utf-8-sig", errors="replace"))

    def _host_sockets(self) -> Iterator[Path]:
        """Yield the sockets that were in the checkout at the start or that the kernel lists, unless granted."""
        view = self._view
        granted = [place.resolve() for place in view.writable if place not in self._workspace.added]
        bound = set[str]()
        with contextlib.suppress(OSError):
            rows = (row.split(maxsplit=7) for row in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines())
            bound = {row[7] for row in rows if len(row) > 7 and row[7].startswith("/")}
        for found in (*self._sockets, *(Path(os.path.realpath(name)) for name in bound)):
            with contextlib.suppress(OSError):
                if found.is_socket() and not any(map(found.is_relative_to, granted)):
                    yield from view.places_of(found)
