"""Whether a new note repeats an old one or corrects it.

This goes by the words. To an embedder, two notes that differ in one name or number are all but the same, whether one
corrects the other or both are true. In doubt both are kept.
"""

import re
from difflib import SequenceMatcher

from inhouse.agent.retrieval.terms import terms

WORD = re.compile(r"\w+(?:[.:/@'-]+\w+)*[+#%]*|[<>=]+")
VALUE = re.compile(r"\d|\w[._:/@]+\w|[<>=+#]")
TURNING = re.compile(r"not?|never|without|except|only|unless|before|after|from|to|than|over|all|must|may|\w+n't")
"""Small words that change what a sentence says."""
MARK = re.compile(r"(?i)^(?:correction|update|actually)\b[:,]?|\b(?:now|actually|instead(?! of))\b")
SHARED = 0.75
"""Of the longer wording, for the shorter to repeat it."""


def repeats(one: str, other: str) -> bool:
    """The same statement, in words that differ only in form or by a harmless addition."""
    short, long = sorted((_substance(one), _substance(other)), key=len)
    rest = iter(long)
    within = all(word in rest for word in short) and len(short) >= SHARED * len(long)
    return one == other or (bool(short) and within and _decisive(one) == _decisive(other))


def fuller(new: str, old: str) -> bool:
    return len(_substance(new)) > len(_substance(old))


def corrects(new: str, old: str) -> bool:
    """The same statement with another value: "The port is 81", or with a word such as "now", any one other phrase."""
    after, before = _words(MARK.sub("", new)), _words(MARK.sub("", old))
    edits = [edit for edit in SequenceMatcher(None, before, after, autojunk=False).get_opcodes() if edit[0] != "equal"]
    if len(edits) != 1 or edits[0][0] != "replace":
        return False
    _, start, stop, _, new_stop = edits[0]
    subject, values = before[:start], before[start:stop] + after[start:new_stop]
    if MARK.search(new):
        return start >= 2 and bool(terms(" ".join(subject))) and stop >= len(before) - 2 and len(values) <= 6
    if len(values) != 2 or start < 3 or stop != len(before) or subject[0] not in ("the", "our", "my"):
        return False
    return subject[-1] in ("called", "named") or (subject[-1] == "is" and all(map(VALUE.search, values)))


def _words(text: str) -> list[str]:
    return WORD.findall(text.casefold().replace("\u2019", "'"))


def _substance(text: str) -> list[str]:
    return terms(" ".join(_words(text)))


def _decisive(text: str) -> list[str]:
    letters = re.findall(r"(?<=\w )[A-HJ-Z]\b", text)  # As in "plan A".
    return letters + [word for word in _words(text) if VALUE.search(word) or TURNING.fullmatch(word)]
