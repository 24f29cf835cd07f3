"""Finding the best of a few hundred short texts by their words, with no index."""

from collections.abc import Mapping

from inhouse.agent.retrieval.terms import coverage, rarity, terms

NEAR_THE_BEST = 0.5


def best(query: str, texts: Mapping[str, str], count: int) -> list[str]:
    """Return the names of at most `count` texts, best first. A word counts twice if it is in the name."""
    words = {name: terms(f"{name} {name} {text}") for name, text in texts.items()}
    usual_length = sum(map(len, words.values())) / max(len(words), 1)
    weights = {term: rarity(sum(term in own for own in words.values()), len(words)) for term in set(terms(query))}
    scores = {name: coverage(weights, own, usual_length) for name, own in words.items()}
    floor = NEAR_THE_BEST * max(scores.values(), default=0)
    return sorted((name for name, score in scores.items() if score > floor), key=lambda name: -scores[name])[:count]
