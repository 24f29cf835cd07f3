"""Matching text although its quotes, dashes, spaces or accents are written with other characters.

A model sees little difference between them, and many cannot write the typographic ones at all.
"""

import difflib
import re
import unicodedata

VARIANTS = {
    "'": "\u2018\u2019\u201a\u201b\u2032\u02bc",
    '"': "\u201c\u201d\u201e\u201f\u2033",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    " ": "\u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
    "...": "\u2026",
    "": "\u00ad\u200b\u2060",
}
"""For each plain form, the characters that pass for it. The last are invisible."""
TO_PLAIN = {ord(character): form for form, characters in VARIANTS.items() for character in characters}
UNIT = re.compile(r"(?s)\.\.\.|--|.")
TOKEN = re.compile(r"(?s)\.\.\.|--|[^\W\u02bc][\w\u0300-\u036f\u00ad\u200b\u2060]*|\s+|.")


def plain(text: str) -> str:
    """Return the text with plain quotes, dashes and spaces, and its accents composed."""
    return unicodedata.normalize("NFC", text.translate(TO_PLAIN))


def pattern_for(text: str) -> str:
    """Return a regular expression for the text in any typography."""
    return f"[{VARIANTS['']}]?".join(map(_pattern_for_unit, UNIT.findall(plain(text))))


def _pattern_for_unit(unit: str) -> str:
    if unit == "--":
        return "(?:--|[\u2013\u2014])"
    forms = dict.fromkeys([unit, unicodedata.normalize("NFD", unit), *VARIANTS.get(unit, "")])
    return f"(?:{'|'.join(map(re.escape, forms))})"


def with_typography_of(found: str, old: str, new: str) -> str:
    """Give `new` the file's characters wherever it repeats `old`, which the file spells as `found`."""
    real = TOKEN.findall(found.strip())
    quoted = TOKEN.findall(old.strip())
    if len(real) != len(quoted):
        return new
    wanted = TOKEN.findall(new)
    for first, first_wanted, size in difflib.SequenceMatcher(None, quoted, wanted).get_matching_blocks():
        if size == 1 and quoted[first].isspace():  # The words on both sides are new, so it is another space.
            continue
        for step in range(size):
            token = real[first + step]
            if "\n" not in token and not (token + quoted[first + step]).isascii():
                wanted[first_wanted + step] = token
    return "".join(wanted)
