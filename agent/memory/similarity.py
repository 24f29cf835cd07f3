"""Whether a new note repeats an old one or corrects it.

This goes by the words. To an embedder, two notes that differ in one name or number are all but the same, whether one
corrects the other or both are true. In doubt both are kept.
"""

import re
from difflib import SequenceMatcher

from inhouse.agent.retrieval.terms import terms

WORD = re.compile(r"\w+(?:[.:/@'-]+\w+)*[+#%]*|[<>=]+")
VALUE = re.compile(r"\d|\w[._:/@]+\w|[<>=+#]")
MARK = re.compile(r"(?i)^(?:correction|update|actually)\b[:,]?|\b(?:now|actually|instead(?! of))\b")
FILLER = re.compile(r"\b(?:[Tt]his project|[Ww]e|[Tt]he|[Oo]ur|its|an?)(?= )|^An?(?= )|(?<=\w)['\u2019]s\b")
INFLECTION = re.compile(r"(?<=\w{3})(?:ing|(?<!s)s)$")


def repeats(one: str, other: str) -> bool:
    """Say whether two notes have the same words in the same order, but for articles, endings and punctuation.

    Any further word can change what is meant, as in "every second Monday".
    """
    return one == other or (bool(_stems(one)) and _stems(one) == _stems(other))


def corrects(new: str, old: str) -> bool:
    """Say whether `new` is the statement `old` with another value, as in "The port is 81".

    With a word such as "now", any one phrase may differ.
    """
    after = _words(MARK.sub("", new))
    before = _words(MARK.sub("", old))
    edits = [edit for edit in SequenceMatcher(None, before, after, autojunk=False).get_opcodes() if edit[0] != "equal"]
    if len(edits) != 1 or edits[0][0] != "replace":
        return False
    _, start, stop, _, new_stop = edits[0]
    subject = before[:start]
    values = before[start:stop] + after[start:new_stop]
    if MARK.search(new):
        return start >= 2 and bool(terms(" ".join(subject))) and stop >= len(before) - 2 and len(values) <= 6
    if len(values) != 2 or start < 3 or stop != len(before) or subject[0] not in ("the", "our", "my"):
        return False
    return subject[-1] in ("called", "named") or (subject[-1] == "is" and all(map(VALUE.search, values)))


def _words(text: str) -> list[str]:
    return WORD.findall(text.casefold().replace("\u2019", "'"))


def _stems(text: str) -> list[str]:
    """Return the words' stems. Anything but a plain word, such as a flag, a path or a constant, stays as it is."""
    tokens = [token.rstrip(".,;!") or token for token in FILLER.sub("", text).split()]
    return [INFLECTION.sub("", token.lower()) if re.fullmatch("[A-Za-z][a-z]+", token) else token for token in tokens]
