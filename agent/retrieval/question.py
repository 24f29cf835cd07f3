"""A query, taken apart once and then held against each candidate."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from inhouse.agent.retrieval.passage import Embedder, Evidence
from inhouse.agent.retrieval.terms import coverage, identifiers, rarity, terms

CHARACTERS, TERMS, SENTENCES = 4000, 64, 4
"""How much of a long query counts."""
SENTENCE_WORDS = 5
FEW = 5
"""Passages that may share an identifier which is still to single them out."""


@dataclass(frozen=True)
class Question:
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
        self, holders: Mapping[str, int], passages: int, usual_length: float
    ) -> Callable[[Sequence[str], Sequence[float]], Evidence]:
        """What weighs a passage's terms and vector. `holders` counts the passages that have each of `terms`."""
        weights = {term: rarity(holders[term], passages) for term in self.terms}
        rare = {term for term in self.identifiers if holders[term] <= FEW}

        def weigh(words: Sequence[str], vector: Sequence[float]) -> Evidence:
            cosines = (sum(map(operator.mul, own, vector)) for own in self.vectors if vector)
            return Evidence(
                max(cosines, default=None), coverage(weights, words, usual_length), not rare.isdisjoint(words)
            )

        return weigh
