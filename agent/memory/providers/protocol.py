"""All that memory needs of a place that keeps one scope's notes."""

from dataclasses import dataclass
from typing import Protocol

from inhouse.agent.memory.note import Note
from inhouse.agent.retrieval.passage import Evidence

WORDS = 0.3
"""Covering the whole query adds this to the cosine."""
EXACT = 0.5
"""Having a rare identifier of the query adds this."""
WORDS_ALONE = 0.8
"""Without a vector, this takes the place of both the cosine and WORDS."""
CROWDING = 0.5
"""This share of a note's likeness to the other candidates is taken off its score, up to MOST_CROWDING."""
MOST_CROWDING = 0.2


@dataclass(frozen=True)
class Match:
    note: Note
    score: float
    excerpt: str
    """This is the whole text, or the part of a long one that matched."""


class Provider(Protocol):
    def put(self, note: Note) -> None:
        """Store a note, in place of any with its id."""

    def get(self, name: str) -> Note | None: ...

    def notes(self) -> list[Note]: ...

    def search(self, query: str, limit: int, *, by_meaning: bool = True) -> list[Match]:
        """Return the best matches first, scored by `relevance`."""

    def remove(self, name: str) -> None: ...


def relevance(evidence: Evidence) -> float:
    """Return a score on one scale for every query and provider.

    That lets a minimum be set, which fused ranks would not.
    """
    covered = min(evidence.coverage, 1)
    score = WORDS_ALONE * covered if evidence.similarity is None else evidence.similarity + WORDS * covered
    return score + EXACT * evidence.exact - min(CROWDING * evidence.crowding, MOST_CROWDING)
