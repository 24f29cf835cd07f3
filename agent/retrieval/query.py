"""A query, taken apart once and then held against each candidate."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from inhouse.agent.retrieval.passage import Embedder, Evidence
from inhouse.agent.retrieval.terms import SMALLEST_CORPUS, coverage, identifiers, rarity, terms

CHARACTERS, TERMS, SENTENCES = 4000, 64, 4
"""How much of a long query counts."""
SENTENCE_WORDS = 5
FEW = 5
"""Passages that may share an identifier which is still to single them out."""
Candidate = tuple[Sequence[str], Sequence[float]]
"""A passage's terms, and its vector if it has one."""


@dataclass(frozen=True)
class SearchQuery:
    text: str
    embedder: Embedder | None

    @cached_property
    def identifiers(self) -> list[str]:
        return sorted(identifiers(self.text[:CHARACTERS]))[:TERMS]

    @cached_property
    def terms(self) -> list[str]:
        return list(dict.fromkeys([*self.identifiers, *terms(self.text[:CHARACTERS])]))[:TERMS]

    @cached_property
    def vectors(self) -> list[Sequence[float]]:
        """Of the whole and of its first sentences, since the whole of a long task is like nothing."""
        if not self.embedder:
            return []
        whole = self.text[:CHARACTERS].strip()
        sentences = [part for part in re.split(r"(?<=[.?!])\s+|\n", whole) if len(part.split()) >= SENTENCE_WORDS]
        return [self.embedder.embed(text) for text in dict.fromkeys([whole, *sentences[:SENTENCES]])]

    def judge(
        self, candidates: Sequence[Candidate], holders: Mapping[str, int], passages: int, usual_length: float
    ) -> list[Evidence]:
        """`holders` counts, for each of `terms`, how many of all the `passages` have it."""
        weights = {term: rarity(holders[term], passages) for term in self.terms}
        rare = {term for term in self.identifiers if holders[term] <= FEW}
        cosines = self._cosines({number: vector for number, (_, vector) in enumerate(candidates) if vector})
        return [
            Evidence(
                coverage(weights, words, usual_length), not rare.isdisjoint(words), *cosines.get(number, (None, 0))
            )
            for number, (words, _) in enumerate(candidates)
        ]

    def _cosines(self, vectors: Mapping[int, Sequence[float]]) -> dict[int, tuple[float, float]]:
        """Each vector's with the query, and its mean one with the others."""
        if not (vectors and self.vectors):
            return {}
        import numpy as np

        rows = np.array(list(vectors.values()))
        near = (rows @ np.array(self.vectors).T).max(axis=1)
        crowded = (rows @ rows.sum(axis=0) - 1) / max(len(rows), SMALLEST_CORPUS)
        return dict(zip(vectors, zip(near.tolist(), crowded.tolist(), strict=True), strict=True))
