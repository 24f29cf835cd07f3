"""What goes into an index, and what comes out."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class ChromaRequest:
    """One visit to Chroma: changes to make, and then vectors to find the neighbours of."""

    fingerprint: str
    """Of its files, as they were last left."""
    added: Mapping[str, bytes]
    gone: list[str]
    queries: list[Sequence[float]]
    count: int


@dataclass(frozen=True)
class Embedder:
    name: str
    """Vectors made under another name are thrown away."""
    embed: Callable[[str], Sequence[float]]
    """Gives a unit vector."""
    nearest: Callable[[Path, ChromaRequest], list[str]] | None = None
    """Where it lives in a process that also keeps Chroma open."""
    mark: Callable[[Path], str] = lambda folder: ""
    """From such a process: the same for as long as nothing in the folder changes. Empty if that is not known."""


@dataclass(frozen=True)
class Passage:
    gist: str
    """What is embedded."""
    text: str
    """Whose words find it."""
    first: int = 0
    last: int = 0
    title: str = ""


@dataclass(frozen=True)
class Document:
    passages: Sequence[Passage] = ()
    summary: str = ""
    """Kept beside it, so that an overview need not read every file."""


def stamp(status: os.stat_result) -> int:
    """No program can set this time back. The size tells apart two writes within one tick of the clock."""
    return status.st_ctime_ns + status.st_size


class Corpus(Protocol):
    def stamps(self) -> Mapping[str, int]:
        """For each document's name, something that changes when it does."""

    def read(self, name: str) -> Document: ...


@dataclass(frozen=True)
class Evidence:
    """That a passage is what a query is after."""

    coverage: float
    exact: bool
    """Whether it has an identifier from the query that few others have."""
    similarity: float | None
    """The cosine, where both have a vector."""
    crowding: float
    """How like the other candidates it is. One of many look-alikes is near to a query for less reason."""


@dataclass(frozen=True)
class Hit:
    name: str
    first: int
    last: int
    title: str
    evidence: Evidence
