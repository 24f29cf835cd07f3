"""The index's SQLite file: which documents it has seen, their words, and the vectors that Chroma is filled from."""

import contextlib
import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.retrieval.passage import Document
from inhouse.agent.retrieval.terms import terms

FORMAT = 2
"""Raise this also when terms or passages are cut in another way."""
SCHEMA = f"""
BEGIN;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE documents (name TEXT PRIMARY KEY, stamp INT, summary TEXT);
CREATE INDEX stamps ON documents (name, stamp);
CREATE TABLE passages (id INTEGER PRIMARY KEY, name TEXT, digest TEXT, first INT, last INT, title TEXT, length INT);
CREATE INDEX by_name ON passages (name);
CREATE INDEX by_digest ON passages (digest);
CREATE VIRTUAL TABLE words USING fts5 (terms, tokenize = "ascii tokenchars '_'");
CREATE TABLE gists (digest TEXT PRIMARY KEY, text TEXT, vector BLOB, state TEXT);
CREATE INDEX by_state ON gists (state);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# A gist's state is "new", then "embedded", then "placed" in Chroma, and "gone" once no passage has it.
AMONG = "IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True)
class Row:
    name: str
    first: int
    last: int
    title: str
    terms: str
    vector: bytes | None


@contextlib.contextmanager
def opened(file: Path) -> Iterator["IndexDatabase"]:
    """Open the database for one transaction, and create its tables if it is new."""
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if not found:
            database.executescript(SCHEMA)
        elif found != FORMAT:
            raise sqlite3.DatabaseError(f"its format is {found}")
        yield IndexDatabase(database)


class IndexDatabase:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._run = database.execute

    def fact(self, key: str) -> str:
        """Return what was recorded under a key, or an empty string."""
        return next((value for (value,) in self._run("SELECT value FROM facts WHERE key = ?", [key])), "")

    def record(self, key: str, value: str) -> None:
        self._run("REPLACE INTO facts VALUES (?, ?)", [key, value])

    def stamps(self) -> dict[str, int]:
        return dict(self._run("SELECT name, stamp FROM documents"))

    def summaries(self) -> dict[str, str]:
        return dict(self._run("SELECT name, summary FROM documents ORDER BY name"))

    def update(self, documents: Mapping[str, tuple[int, Document]], removed: Iterable[str]) -> None:
        """Store documents with their stamps, and delete the removed ones.

        A gist that some passage had before keeps its vector.
        """
        names = [json.dumps([*documents, *removed])]
        earlier = [digest for (digest,) in self._run(f"SELECT digest FROM passages WHERE name {AMONG}", names)]
        self._run(f"DELETE FROM words WHERE rowid IN (SELECT id FROM passages WHERE name {AMONG})", names)
        self._run(f"DELETE FROM passages WHERE name {AMONG}", names)
        self._run(f"DELETE FROM documents WHERE name {AMONG}", names)
        for name, (stamp, document) in documents.items():
            self._run("INSERT INTO documents VALUES (?, ?, ?)", [name, stamp, document.summary])
            for passage in document.passages:
                digest = hashlib.sha256(passage.gist.encode()).hexdigest()[:24]
                words = terms(passage.text)
                row = [name, digest, passage.first, passage.last, passage.title, len(words)]
                number = self._run("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
                self._run("INSERT INTO words (rowid, terms) VALUES (?, ?)", [number, " ".join(words)])
                self._run(
                    "INSERT INTO gists VALUES (?, ?, NULL, 'new') ON CONFLICT (digest) DO UPDATE"
                    " SET state = iif(vector IS NULL, 'new', 'embedded') WHERE state = 'gone'",
                    [digest, passage.gist],
                )
        unused = "NOT EXISTS (SELECT 1 FROM passages WHERE digest = gists.digest)"
        self._run(f"UPDATE gists SET state = 'gone' WHERE digest {AMONG} AND {unused}", [json.dumps(earlier)])
        self.record("size", "")
        self.record("mark", "")

    def size(self) -> tuple[int, float]:
        """Return how many passages there are, and their mean length in terms."""
        if not self.fact("size"):
            self.record("size", json.dumps(self._run("SELECT count(*), total(length) FROM passages").fetchone()))
        count, length = json.loads(self.fact("size"))
        return count, length / max(count, 1)

    def frequency(self, term: str) -> int:
        """Return how many passages have the term."""
        return int(self._run("SELECT count(*) FROM words WHERE words MATCH ?", [f'"{term}"']).fetchone()[0])

    def matching(self, words: Iterable[str], limit: int) -> list[int]:
        """Return the ids of the passages that best match any of the words."""
        query = " OR ".join(f'"{word}"' for word in words)
        if not query:
            return []
        found = self._run("SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank LIMIT ?", [query, limit])
        return [number for (number,) in found]

    def rows(self, numbers: Sequence[int], digests: Sequence[str]) -> list[Row]:
        """Return the passages that have one of the ids or one of the digests."""
        found = self._run(
            "SELECT name, first, last, title, terms, vector FROM passages JOIN gists USING (digest)"
            f" CROSS JOIN words ON words.rowid = id WHERE id {AMONG} OR passages.digest {AMONG}",
            [json.dumps(numbers), json.dumps(digests)],
        )
        return [Row(*row) for row in found]

    def unembedded(self) -> list[tuple[str, str]]:
        """Return the digest and the text of each gist that has no vector yet."""
        return list(self._run("SELECT digest, text FROM gists WHERE state = 'new'"))

    def count(self, state: str) -> int:
        return int(self._run("SELECT count(*) FROM gists WHERE state = ?", [state]).fetchone()[0])

    def keep_vectors(self, vectors: Mapping[str, bytes]) -> None:
        self._database.executemany(
            "UPDATE gists SET vector = ?, state = 'embedded' WHERE digest = ? AND state = 'new'",
            [(vector, digest) for digest, vector in vectors.items()],
        )

    def drop_vectors(self) -> None:
        self._run("UPDATE gists SET vector = NULL, state = 'new' WHERE state != 'gone'")
        self.record("seal", "")

    def reset_chroma(self) -> None:
        """Record that Chroma is empty, so that every vector is added to it again."""
        self._run("DELETE FROM gists WHERE state = 'gone'")
        self._run("UPDATE gists SET state = 'embedded' WHERE state = 'placed'")

    def take_changes(self, limit: int) -> tuple[dict[str, bytes], list[str]]:
        """Return the vectors to add to Chroma and the digests to delete from it, and record both as done."""
        added = dict(self._run("SELECT digest, vector FROM gists WHERE state = 'embedded' LIMIT ?", [limit]))
        gone = [digest for (digest,) in self._run("SELECT digest FROM gists WHERE state = 'gone' LIMIT ?", [limit])]
        self._run(f"UPDATE gists SET state = 'placed' WHERE digest {AMONG}", [json.dumps(list(added))])
        self._run(f"DELETE FROM gists WHERE digest {AMONG}", [json.dumps(gone)])
        return {digest: vector for digest, vector in added.items() if vector}, gone

    def scrub(self) -> None:
        """Write the file again, since deleted text lingers in free pages and in the word index's old segments."""
        self.reset_chroma()
        self._run("INSERT INTO words (words) VALUES ('rebuild')")
        self._database.commit()
        self._run("VACUUM")
