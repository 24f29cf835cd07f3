"""The words that a text is found by, and how much of a query a passage covers."""

import functools
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

import regex  # Unlike re, it knows scripts, and counts a letter's marks as part of the word.

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Line_Break=Complex_Context}]"
"""These scripts put no space between words, or none before a particle. The last class is Thai and its neighbours."""
UNSPACED_RUN = regex.compile(rf"((?:{UNSPACED}\p{{M}}*)+)")
OWN_MEANING = regex.compile(r"\p{Han}|^\p{Hangul}")
"""A Chinese character, or the first syllable of a Korean word, can be a word by itself."""
CHARACTER = regex.compile(r"\X")
TOKEN = regex.compile(r"\w+(?:[.-]\w+)*")
PART = regex.compile(r"(?:\p{Lu}\p{M}*+)+(?!\p{Ll})\d*|\p{Lu}?[^\W\d_\p{Lu}]+\d*|\d+")
IDENTIFIER = re.compile(r"\d{3}|[^\W\d]-?\d|[^\W_]_|[a-z][A-Z]|\w\w\.[^\W\d]")
ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u200c\u200d\ufe00-\ufe0f]")
"""Writers often leave these out: accents, the vowel points of Hebrew and Arabic, and hints for the font."""
STROKES = str.maketrans("øØłŁđĐ\u0131", "oOlLdDi")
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
    """Return the stems of the text's words, in order. A name such as parse_URL gives its parts, and itself whole.

    Where a script does not mark the ends of its words, each pair of neighbouring characters is a term.
    """
    found: list[str] = []
    pieces = [text] if text.isascii() else UNSPACED_RUN.split(unicodedata.normalize("NFKC", text))
    for spaced, run in itertools.zip_longest(pieces[::2], pieces[1::2]):
        found += [term for token in TOKEN.findall(spaced) if len(token) <= LONGEST for term in _terms_of(token)]
        if run:
            found += _character_pairs(run)
    return found


def identifiers(text: str) -> set[str]:
    """Return the terms for the error codes, long numbers and names from code in `text`."""
    tokens = (token for token in TOKEN.findall(UNSPACED_RUN.sub(" ", text)) if len(token) <= LONGEST)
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


def _character_pairs(run: str) -> list[str]:
    characters = CHARACTER.findall(run)
    if len(characters) == 1:
        return characters
    return [*map("".join, itertools.pairwise(characters)), *OWN_MEANING.findall(run)]


@functools.lru_cache(2**16)
def _terms_of(token: str) -> tuple[str, ...]:
    plain = ACCENTS.sub("", unicodedata.normalize("NFKD", token)).translate(STROKES)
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
