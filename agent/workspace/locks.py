"""Locks between processes. The kernel frees them when their holder dies, so none is ever stale."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path


def key_of(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]


@dataclass(frozen=True)
class Locks:
    folder: Path

    @contextlib.contextmanager
    def held(self, name: str, *, shared: bool = False, on_wait: Callable[[], None] = lambda: None) -> Iterator[int]:
        """Hold a lock, and yield its descriptor.

        `on_wait` is called if another process is in the way. It may raise, so as not to wait.
        """
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        how = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        with (self.folder / name).open("a+b") as file:
            try:
                fcntl.flock(file, how | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(file, how)
            yield file.fileno()

    def is_held(self, name: str) -> bool:
        try:
            with (self.folder / name).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    @contextlib.contextmanager
    def working_in(self, roots: Collection[Path], on_wait: Callable[[], None]) -> Iterator[None]:
        """Keep other runs out of `roots` and the folders above and below them. One order rules out a deadlock."""
        with contextlib.ExitStack() as stack:
            for folder in sorted({folder for root in roots for folder in (root, *root.parents)}):
                stack.enter_context(self.held(key_of(folder), shared=folder not in roots, on_wait=on_wait))
            yield
