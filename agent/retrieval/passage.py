"""What goes into an index, and what comes out."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class ChromaRequest:
    """A request has changes for Chroma to make, and then vectors to find the neighbours of."""

    fingerprint: str
    """This is the fingerprint of Chroma's files as they were last left."""
    added: Mapping[str, bytes]
    gone: list[str]
    queries: list[Sequence[float]]
    count: int


@dataclass(frozen=True)
class Embedder:
    name: str
    """Vectors made under another name are thrown away."""
    embed: Callable[[str], Sequence[float]]
    """This returns a unit vector, or an empty one for a text that the embedder cannot read."""
    nearest: Callable[[Path, ChromaRequest], list[str]] | None = None
    """This is set if the embedder lives in a process that also keeps Chroma open, and sends it a request."""
    mark: Callable[[Path], str] = lambda folder: ""
    """This returns a text that stays the same until the folder changes, or an empty one if nothing watches it."""


@dataclass(frozen=True)
class Passage:
    gist: str
    """This text is embedded."""
    text: str
    """The passage is found by the words of this text."""
    first: int = 0
    last: int = 0
    title: str = ""


@dataclass(frozen=True)
class Document:
    passages: Sequence[Passage] = ()
    summary: str = ""
    """The index keeps this, so that an overview need not read every file."""


def stamp(status: os.stat_result) -> int:
    """Return a number that changes when the file does.

    No program can set this time back. The size tells apart two writes within one tick of the clock.
    """
    return status.st_ctime_ns + status.st_size


class Corpus(Protocol):
    def stamps(self) -> Mapping[str, int]:
        """Return, for each document's name, a number that changes when the document does."""

    def read(self, name: str) -> Document: ...


@dataclass(frozen=True)
class Evidence:
    """These are the signs that a passage answers a query."""

    coverage: float
    exact: bool
    """This says whether it has an identifier from the query that few others have."""
    similarity: float | None
    """This is the cosine, where both have a vector."""
    crowding: float
    """This says how similar it is to the other candidates. Being near a query means less for one of many alike."""


@dataclass(frozen=True)
class Hit:
    name: str
    first: int
    last: int
    title: str
    evidence: Evidence
