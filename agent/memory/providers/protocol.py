"""All that memory needs of a place that keeps one scope's notes."""

from dataclasses import dataclass
from typing import Protocol

from inhouse.agent.memory.note import Note
from inhouse.agent.retrieval.passage import Evidence

WORDS, EXACT = 0.3, 0.5
"""What covering the whole query, and having its rare identifier, add to the cosine."""
WORDS_ALONE = 0.8
"""Stands in for both, without a vector."""
CROWDING, MOST_CROWDING = 0.5, 0.2


@dataclass(frozen=True)
class Match:
    note: Note
    score: float
    excerpt: str
    """The whole text, or the part of a long one that matched."""


class Provider(Protocol):
    def put(self, note: Note) -> None:
        """In place of any note with its id."""

    def get(self, name: str) -> Note | None: ...

    def notes(self) -> list[Note]: ...

    def search(self, query: str, limit: int, *, by_meaning: bool = True) -> list[Match]:
        """Best first, scored by `relevance`."""

    def remove(self, name: str) -> None: ...


def relevance(evidence: Evidence) -> float:
    """On one scale for every query and provider, so that a floor can be set. Fused ranks would have none."""
    covered = min(evidence.coverage, 1)
    score = WORDS_ALONE * covered if evidence.similarity is None else evidence.similarity + WORDS * covered
    return score + EXACT * evidence.exact - min(CROWDING * evidence.crowding, MOST_CROWDING)
