"""A query, parsed once and then compared with each candidate."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from inhouse.agent.retrieval.passage import Embedder, Evidence
from inhouse.agent.retrieval.terms import SMALLEST_CORPUS, coverage, identifiers, rarity, terms

# Only so much of a long query counts.
CHARACTERS = 4000
TERMS = 64
SENTENCES = 4
SENTENCE_WORDS = 5
FEW = 5
"""An identifier is rare if at most this many passages have it."""
Candidate = tuple[Sequence[str], Sequence[float]]
"""A candidate is a passage's terms, and its vector if it has one."""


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
        """Embed the query and its first sentences, since the whole of a long task resembles nothing."""
        if not self.embedder:
            return []
        whole = self.text[:CHARACTERS].strip()
        sentences = [part for part in re.split(r"(?<=[.?!])\s+|\n", whole) if len(part.split()) >= SENTENCE_WORDS]
        vectors = map(self.embedder.embed, dict.fromkeys([whole, *sentences[:SENTENCES]]))
        return [vector for vector in vectors if vector]

    def judge(
        self, candidates: Sequence[Candidate], frequencies: Mapping[str, int], passages: int, usual_length: float
    ) -> list[Evidence]:
        """Return the evidence for each candidate.

        `frequencies` counts, for each of the query's terms, how many of all the `passages` have it.
        """
        weights = {term: rarity(frequencies[term], passages) for term in self.terms}
        rare = {term for term in self.identifiers if frequencies[term] <= FEW}
        cosines = self._cosines({number: vector for number, (_, vector) in enumerate(candidates) if vector})
        evidence = []
        for number, (words, _) in enumerate(candidates):
            similarity, crowding = cosines.get(number, (None, 0))
            is_exact = not rare.isdisjoint(words)
            evidence.append(Evidence(coverage(weights, words, usual_length), is_exact, similarity, crowding))
        return evidence

    def _cosines(self, vectors: Mapping[int, Sequence[float]]) -> dict[int, tuple[float, float]]:
        """Return each vector's best cosine with the query, and its mean cosine with the other vectors."""
        if not (vectors and self.vectors):
            return {}
        import numpy as np

        rows = np.array(list(vectors.values()))
        near = (rows @ np.array(self.vectors).T).max(axis=1)
        crowded = (rows @ rows.sum(axis=0) - 1) / max(len(rows), SMALLEST_CORPUS)
        return dict(zip(vectors, zip(near.tolist(), crowded.tolist(), strict=True), strict=True))
