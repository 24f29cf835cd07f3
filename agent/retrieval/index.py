"""An index that follows its documents. It holds nothing that cannot be made again, so damage means a rebuild.

Words are indexed first, which is quick. Vectors follow, and a search uses as many as there are.
"""

import contextlib
import functools
import itertools
import math
import shutil
import sqlite3
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from filelock import FileLock, Timeout

from inhouse.agent.retrieval import chroma, database
from inhouse.agent.retrieval.database import IndexDatabase
from inhouse.agent.retrieval.passage import ChromaRequest, Corpus, Embedder, Hit
from inhouse.agent.retrieval.query import SearchQuery
from inhouse.hardware.errors import Problem
from inhouse.models.progress import Advance

LOCK_SECONDS = 120
CANDIDATES = 100
"""This many candidates come from the search by words, and as many from the search by meaning."""
DOCUMENTS_AT_ONCE = 25
GISTS_AT_ONCE = 16
VECTORS_AT_ONCE = 2000
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Refreshed:
    changed: bool
    left: int = 0
    """There was no time for this many documents."""


def _rebuilding_if_damaged(method: Callable[Concatenate["Index", P], T]) -> Callable[Concatenate["Index", P], T]:
    """Make a method of Index discard whatever it finds damaged, and try once more."""

    @functools.wraps(method)
    def retrying(index: "Index", /, *args: P.args, **options: P.kwargs) -> T:
        try:
            try:
                return method(index, *args, **options)
            except sqlite3.DatabaseError:
                index._discard(index.folder)
                index._refresh()
            except chroma.Damaged:
                index._discard(index._vectors)
            return method(index, *args, **options)
        except (sqlite3.Error, chroma.Damaged, OSError) as error:
            raise Problem(
                f"The index in {index.folder} cannot be used: {str(error)[:300]}",
                "Check that folder's permissions and the free disk space. It is safe to delete.",
            ) from error

    return retrying


def _ignore_progress(share: float) -> None:
    pass


class Index:
    def __init__(self, folder: Path, corpus: Corpus, embedder: Embedder | None, watched: Path | None = None) -> None:
        """Keep an index of the corpus in `folder`. If one folder holds all of the corpus, give it as `watched`."""
        self.folder = folder
        self._corpus = corpus
        self._embedder = embedder
        self._watched = watched
        self._vectors = folder / "chroma"
        self._lock = FileLock(f"{folder}.lock", timeout=LOCK_SECONDS, poll_interval=0.01)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes and threads from using the index. The kernel frees the lock of one that dies."""
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with self._lock:
                yield
        except Timeout as error:
            raise Problem(f"Another process has held {error.lock_file} for minutes.", "Let it finish.") from error

    def _discard(self, folder: Path) -> None:
        with self.locked(), contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder)

    def _refresh(self, seconds: float = math.inf, advance: Advance = _ignore_progress) -> Refreshed:
        mark = self._embedder.mark(self._watched) if self._embedder and self._watched else ""
        if mark:
            with self._database() as db:
                if db.fact("mark") == mark:
                    return Refreshed(changed=False)
        stamps = self._corpus.stamps()
        with self._database() as db:
            known = db.stamps()
            if known == stamps:
                if mark:
                    db.record("mark", mark)
                return Refreshed(changed=False)
            db.update({}, known.keys() - stamps.keys())
        changed = [name for name, stamp in stamps.items() if known.get(name) != stamp]
        done = 0
        deadline = time.monotonic() + seconds
        while done < len(changed) and time.monotonic() < deadline:
            in_time = itertools.takewhile(
                lambda _: time.monotonic() < deadline, changed[done : done + DOCUMENTS_AT_ONCE]
            )
            documents = {name: (stamps[name], self._corpus.read(name)) for name in in_time}
            with self._database() as db:
                db.update(documents, ())
            done += len(documents)
            advance(done / len(changed))
        return Refreshed(changed=True, left=len(changed) - done)

    @_rebuilding_if_damaged
    def refresh(self, seconds: float = math.inf, advance: Advance = _ignore_progress) -> Refreshed:
        """Index the words of the documents that have changed."""
        return self._refresh(seconds, advance)

    @_rebuilding_if_damaged
    def backlog(self) -> int:
        """Return how many passages wait to be embedded."""
        with self._database() as db:
            return db.count("new") if self._embedder else 0

    @_rebuilding_if_damaged
    def embed(self, seconds: float = math.inf, advance: Advance = _ignore_progress) -> None:
        """Embed the waiting passages, for at most `seconds`.

        The lock is free while the embedder works, and each batch is kept as soon as it is done.
        """
        if not self._embedder:
            return
        deadline = time.monotonic() + seconds
        embed = self._embedder.embed
        with self._database() as db:
            waiting = db.unembedded()[::-1]  # The latest edits first.
        for start in range(0, len(waiting), GISTS_AT_ONCE):
            if time.monotonic() > deadline:
                return
            batch = {key: array("f", embed(gist)).tobytes() for key, gist in waiting[start : start + GISTS_AT_ONCE]}
            with self._database() as db:
                db.keep_vectors(batch)
            advance(start / len(waiting))
        while time.monotonic() < deadline:
            with self._database() as db:
                self._check_chroma(db)
                if db.count("embedded") <= VECTORS_AT_ONCE:  # The next search adds those to Chroma.
                    return
                self._nearest(db, [])

    @_rebuilding_if_damaged
    def summaries(self) -> dict[str, str]:
        with self._database() as db:
            return db.summaries()

    @_rebuilding_if_damaged
    def search(self, query: str, *, by_meaning: bool = True) -> list[Hit]:
        """Return the candidates of the searches by words and by meaning, in no order."""
        search = SearchQuery(query, self._embedder if by_meaning else None)
        with self._database() as db:
            count, usual_length = db.size()
            if not count:
                return []
            frequencies = {term: db.frequency(term) for term in search.terms}
            numbers = db.matching(search.terms, CANDIDATES) + db.matching(search.identifiers, CANDIDATES)
            rows = db.rows(numbers, self._nearest(db, search.vectors) if search.vectors else [])
        candidates = [(row.terms.split(), array("f", row.vector or b"")) for row in rows]
        judged = zip(rows, search.judge(candidates, frequencies, count, usual_length), strict=True)
        return [Hit(row.name, row.first, row.last, row.title, evidence) for row, evidence in judged]

    @_rebuilding_if_damaged
    def scrub(self, names: Iterable[str] = ()) -> None:
        """Leave no byte of these documents or of deleted ones. Chroma only marks a deletion, so it starts empty."""
        with self._database() as db:
            db.update({}, names)
            self._discard(self._vectors)
            db.scrub()

    @contextlib.contextmanager
    def _database(self) -> Iterator[IndexDatabase]:
        """Open the database under the lock, and drop any vectors that another embedder made."""
        with self.locked():
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with database.opened(self.folder / "ledger.sqlite3") as db:
                if self._embedder and db.fact("embedder") != self._embedder.name:
                    db.drop_vectors()
                    db.record("embedder", self._embedder.name)
                yield db

    def _check_chroma(self, db: IndexDatabase) -> None:
        """Discard Chroma's files unless they are as it last left them. It can crash on half-written ones."""
        if db.fact("seal") != chroma.fingerprint(self._vectors):
            self._discard(self._vectors)
            db.reset_chroma()
            db.record("seal", chroma.fingerprint(self._vectors))

    def _nearest(self, db: IndexDatabase, vectors: list[Sequence[float]]) -> list[str]:
        """Give Chroma a batch of changes, and return the digests of the passages nearest to the vectors."""
        self._check_chroma(db)
        added, gone = db.take_changes(VECTORS_AT_ONCE)
        nearest: Callable[[Path, ChromaRequest], list[str]] = chroma.nearest
        if self._embedder and self._embedder.nearest:
            nearest = self._embedder.nearest
        found = nearest(self._vectors, ChromaRequest(db.fact("seal"), added, gone, vectors, CANDIDATES))
        db.record("seal", chroma.fingerprint(self._vectors))
        return found
