"""Finding the typos that would keep a rule, a hook or a server's entry from meaning what its author meant."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable

INVISIBLE_LETTERS = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0]")
"""These characters show nothing, though Python takes them for printable."""
EMOJI_JOINER = re.compile("(?<=[\u2100-\U0001ffff])[\u200d\ufe0f]")
PUNCTUATION = re.compile("[\u02bc\u2010-\u2015\u2018-\u201f\u2032\u2033\u2044\u204e\u2212\u2215\u2217\u2223\u223c]")
"""Word processors and web pages put these for plain dashes, quotes, slashes, stars, bars and tildes."""
GREEK_OR_CYRILLIC = "[\u0370-\u04ff]"
MIXED_SCRIPTS = re.compile(f"(?<=[A-Za-z]){GREEK_OR_CYRILLIC}|{GREEK_OR_CYRILLIC}(?=[A-Za-z])")
BRACKETS = re.compile(r"\[[^\]]+\]")
SIMILARITY = 0.8


def check_visible(text: str, allowed: str = "") -> str:
    """Return the text, or raise ValueError if it has a character that cannot be seen and is not among the `allowed`."""
    for character in EMOJI_JOINER.sub("", text):
        if character not in allowed and (not character.isprintable() or INVISIBLE_LETTERS.match(character)):
            raise ValueError(f"{text!a} has the invisible character {_described(character)}")
    return text


def check_pattern(pattern: str) -> str:
    """Return the pattern without whitespace around it. Raise ValueError for an invisible or look-alike character.

    A character in brackets is taken to be meant.
    """
    pattern = pattern.strip(" \t\r\n")
    bare = check_visible(BRACKETS.sub("?", pattern), allowed="\t")
    suspects = [*PUNCTUATION.findall(bare), *MIXED_SCRIPTS.findall(bare), *filter(_stands_for_ascii, bare)]
    if suspects:
        raise ValueError(
            f"{pattern!r} has {_described(suspects[0])}, which looks like a plain character. "
            "Type the plain one, or put this one in [brackets] if you mean it"
        )
    return pattern


def check_ascii(name: str) -> None:
    """Raise ValueError if the name has a character outside brackets that is not ASCII."""
    for character in BRACKETS.sub("", name):
        if not character.isascii():
            raise ValueError(f"{name!r} has {_described(character)}, which is not ASCII")


def check_spelling(names: Iterable[str], known: Collection[str], similarity: float = SIMILARITY) -> None:
    """Raise ValueError for a name that is not known, but is nearly one that is."""
    for name in names:
        if name in known:
            continue
        typed = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name))).lower()
        for meant in known:
            if _is_near(typed, meant.replace("_", "").lower(), similarity):
                raise ValueError(f"{name!a} is not known, and looks like a typo for {meant!r}")


def _is_near(typed: str, meant: str, similarity: float) -> bool:
    if abs(len(typed) - len(meant)) > 1:
        return False
    return sorted(typed) == sorted(meant) or difflib.SequenceMatcher(None, typed, meant).ratio() >= similarity


def _stands_for_ascii(character: str) -> bool:
    return not character.isascii() and unicodedata.normalize("NFKC", character).isascii()


def _described(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
