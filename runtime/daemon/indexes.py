"""What the daemon keeps for memory and code search: the embedder, Chroma's open folders, and a watch on the notes.

The command holds the index's lock and updates its database, as it does without a daemon. The calls run in threads.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from inhouse.agent.retrieval import chroma
from inhouse.agent.retrieval.passage import ChromaRequest
from inhouse.runtime.daemon.embedding import load_embedder
from inhouse.runtime.daemon.watch import Watch

if TYPE_CHECKING:
    from chromadb import Collection

MOST_OPEN = 8


class Indexes:
    CALLS = ("embed", "nearest", "mark")

    def __init__(self) -> None:
        self._open: dict[Path, tuple[str, Collection, contextlib.ExitStack]] = {}
        """Each open folder has its fingerprint, collection and exit stack. The least recently used comes first."""
        self._watches: dict[Path, Watch] = {}
        self._in_chroma = threading.Lock()
        self._watching = threading.Lock()

    def embed(self, folder: Path, edition: object, text: str) -> Sequence[float]:
        return _embedder(folder, edition)(text)

    def nearest(self, folder: Path, exchange: ChromaRequest) -> list[str]:
        with self._in_chroma:
            if chroma.fingerprint(folder) != exchange.fingerprint:
                raise chroma.Damaged("It was changed for a command that has since been killed.")
            self._close_stale()
            if folder in self._open:
                _, collection, stack = self._open.pop(folder)
            else:
                stack = contextlib.ExitStack()
                collection = stack.enter_context(chroma.open_collection(folder))
            with stack:  # An error closes it.
                found = chroma.apply_request(collection, exchange)
                self._open[folder] = (chroma.fingerprint(folder), collection, stack.pop_all())
            return found

    def mark(self, folder: Path) -> str:
        """Return a token that stays the same while nothing in the folder changes, or "" if that cannot be known."""
        with self._watching, contextlib.suppress(OSError):
            if folder in self._watches and not self._watches[folder].is_quiet:
                self._watches.pop(folder).close()
            self._watches[folder] = self._watches.pop(folder) if folder in self._watches else Watch(folder)
            for old in list(self._watches)[:-MOST_OPEN]:
                self._watches.pop(old).close()
            return self._watches[folder].mark
        return ""

    def sweep(self) -> None:
        """Close the indexes that have changed on disk, so that an erased one does not linger as open files."""
        if self._in_chroma.acquire(blocking=False):
            try:
                self._close_stale()
            finally:
                self._in_chroma.release()

    def close(self) -> None:
        with self._in_chroma, self._watching:
            self._close_stale(most=0)
            while self._watches:
                self._watches.popitem()[1].close()

    def _close_stale(self, most: int = MOST_OPEN) -> None:
        for at, (folder, (fingerprint, _, stack)) in enumerate(reversed(list(self._open.items()))):
            if at >= most or chroma.fingerprint(folder) != fingerprint:
                del self._open[folder]
                with contextlib.suppress(chroma.Damaged):
                    stack.close()


@functools.lru_cache(2)
def _embedder(folder: Path, edition: object) -> Callable[[str], Sequence[float]]:

    return load_embedder(folder)
