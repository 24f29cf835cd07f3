"""Telling which files are still as a background job wrote them. It can run for hours, while the user edits them."""

import os
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass

SETTLE_NANOSECONDS = 10**8
"""How long a call that has been let go may take to open its file."""


def time_of_change(path: str) -> int | None:
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return None


@dataclass(frozen=True)
class Released:
    """When the job was first seen not to have a path open, and whether anything was at the path then."""

    at: int
    existed: bool


class Ownership:
    """A change is the job's only if nobody else has changed that file since the last checkpoint, before or after it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[str, int] = {}
        """The paths that the job may still be writing to, each with the time of its last call on it."""
        self._released: dict[str, Released] = {}
        self._foreign: dict[str, int] = {}
        """The time of someone else's change, for each path at which the job then wrote."""
        self._previous_checkpoint = self._checkpoint = time.time_ns()
        self.has_outlasted_turn = False
        """If so, a file that the job keeps open is no turn's work. Undo would corrupt a log or a database in use."""

    @property
    def holds_any(self) -> bool:
        return bool(self._held)

    def begin_checkpoint(self) -> None:
        self._previous_checkpoint = self._checkpoint
        self._checkpoint = time.time_ns()

    def touch(self, path: str) -> None:
        """Note that the job is about to change a path."""
        with self._lock:
            if (changed := time_of_change(path)) and not self._is_last_writer(path, path):
                self._foreign[path] = changed
            self._held[path] = time.time_ns()

    def release(self, open_files: Collection[str], as_of: int) -> None:
        """Note that the job had only these files open at the time `as_of`."""
        with self._lock:
            for path, touched in list(self._held.items()):
                if path not in open_files and as_of - touched >= SETTLE_NANOSECONDS:
                    self._released[path] = Released(time.time_ns(), os.path.lexists(path))
                    del self._held[path]

    def owns(self, path: str, touched: str) -> bool:
        """Return whether the change at `path` is the job's alone. `touched` is that path, or a folder that it moved."""
        with self._lock:
            opened = self._held.get(touched)
            if self.has_outlasted_turn and opened and opened < self._previous_checkpoint:
                return False
            is_shared = self._foreign.get(path, 0) > self._previous_checkpoint and not os.path.isdir(path)  # noqa: PTH112
            return not is_shared and self._is_last_writer(path, touched)

    def _is_last_writer(self, path: str, touched: str) -> bool:
        if touched in self._held:
            return True
        if not (released := self._released.get(touched)):
            return False
        if (changed := time_of_change(path)) is None:
            return not released.existed
        return changed <= released.at or (released.existed and os.path.isdir(path))  # noqa: PTH112 (a Path costs more)
