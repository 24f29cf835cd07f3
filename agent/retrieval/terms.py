"""The words that a text is found by, and how much of a query a passage covers."""

import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

TOKEN = re.compile(r"\w+(?:[.-]\w+)*")
PART = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[^\W\d_A-Z]+\d*|\d+")
IDENTIFIER = re.compile(r"\d{3}|[^\W\d]-?\d|[^\W_]_|[a-z][A-Z]|\w\w\.[^\W\d]")
ACCENTS = re.compile("[\u0300-\u036f]")
ENDING = re.compile(r"(?<=\w{3})(?:ations?|ated|ating|ates?|ings?|ions?|ed|es|e|(?<![su])s)$")
COMMON = frozenset(
    """a about after all also am an and any are as at be because been before being but by can could did do does each for
    from get had has have here how i if in into is it its just may me must my no not of on only or our please s shall
    should so some such t than that the their them then there these they this those to too us was we were what when
    where whether which while who whom why will with would you your self""".split()  # noqa: SIM905
)
LONGEST = 80
"""A token with more characters than this is data, not a word."""
SATURATION = 1.2  # BM25 calls this k1.
LENGTH_WEIGHT = 0.5  # BM25 calls this b.
SMALLEST_CORPUS = 50
"""A corpus counts as at least this large, since among a few passages no word would be rare."""


def terms(text: str) -> list[str]:
    """Return the stems of the text's words, in order. A name such as parse_URL gives its parts, and itself whole."""
    return [term for token in TOKEN.findall(text) if len(token) <= LONGEST for term in _terms_of(token)]


def identifiers(text: str) -> set[str]:
    """Return the terms for the error codes, long numbers and names from code in `text`."""
    tokens = (token for token in TOKEN.findall(text) if len(token) <= LONGEST)
    return {term for token in tokens if IDENTIFIER.search(token) for term in _terms_of(token)[-1:]}


def rarity(frequency: int, passages: int) -> float:
    """Return the inverse document frequency of a term that `frequency` of the passages have."""
    return math.log(1 + max(passages, SMALLEST_CORPUS) / (frequency + 1))


def coverage(weights: Mapping[str, float], passage: Sequence[str], usual_length: float) -> float:
    """Return the BM25 score, scaled so that a passage of the usual length with each term once scores 1."""
    counts = Counter(passage)
    damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * len(passage) / max(usual_length, 1))
    score = sum(weight * counts[t] * (SATURATION + 1) / (counts[t] + damping) for t, weight in weights.items())
    return score / sum(weights.values()) if score else 0


@functools.lru_cache(2**16)
def _terms_of(token: str) -> tuple[str, ...]:
    plain = ACCENTS.sub("", unicodedata.normalize("NFKD", token))
    parts = [part.casefold() for part in PART.findall(plain)]
    stems = tuple(_stem(part) for part in parts if part not in COMMON)
    if len(parts) < 2:
        return stems
    names = [name for name in re.split("[.-]", plain) if name != plain and len(PART.findall(name)) > 1]
    return (*stems, *("_".join(PART.findall(name)).casefold() for name in names), "_".join(parts))


def _stem(word: str) -> str:
    if not word.isalpha():
        return word
    stem = ENDING.sub("", re.sub(r"(?<=\w\w)ie[sd]$", "y", word), count=1)
    return re.sub(r"(?<=\w\w)(\w)\1$", r"\1", stem)
