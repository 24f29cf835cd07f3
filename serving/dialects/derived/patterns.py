"""The fixed text around a call, with slots for what varies. A pattern gives both a grammar and a regular expression.

Whitespace in a pattern is free at line breaks and around JSON's punctuation, since models vary there.
"""

import itertools
import re

from inhouse.serving.dialects.common.marks import NAME
from inhouse.serving.grammar.gbnf import literal
from inhouse.serving.sequences import common_prefix_length

ID = "\ue001"
"""The slot for a call's id."""
NUMBER = "\ue002"
"""The slot for a call's number."""
OPTIONAL = "\ue003"
END_OPTIONAL = "\ue004"
GAP = "\ue005"
"""Stands for any whitespace, or none."""
SLOTS = (NAME, ID, NUMBER, OPTIONAL, END_OPTIONAL, GAP)
SHORT_ID = "[a-zA-Z0-9]{9}"
"""Matches an id that every template accepts. It is both a regular expression and GBNF."""
TAG = re.compile(rf'<[^<>\s="{"".join(SLOTS)}]+>|\[/?[A-Z][A-Z_ ]+\]')
ATOM = re.compile(rf"{TAG.pattern}|\w+|\s+|.")
PUNCTUATION = frozenset("{}[],")


def atoms(text: str) -> list[str]:
    """Split `text` into tags, words, runs of whitespace and single other characters."""
    return ATOM.findall(text)


def common_start(one: str, two: str) -> str:
    """Return the whole atoms with which both texts begin."""
    first = atoms(one)
    return "".join(first[: common_prefix_length(first, atoms(two))])


def common_end(one: str, two: str) -> str:
    """Return the whole atoms with which both texts end."""
    first = atoms(one)
    length = common_prefix_length(first[::-1], atoms(two)[::-1])
    return "".join(first[len(first) - length :])


def leading_tag(text: str) -> str:
    """Return the tag with which `text` begins after any whitespace, or "" if there is none."""
    tag = TAG.match(text.lstrip())
    return tag[0] if tag else ""


def as_gbnf(pattern: str, gap: str, name: str = "") -> str:
    """Return the GBNF for `pattern`, given the expressions for whitespace and for a tool's name."""
    slots = {NAME: name, ID: SHORT_ID, NUMBER: "[0-9]{1,6}", OPTIONAL: "(", END_OPTIONAL: ")?", GAP: gap}
    return " ".join(slots[part] if part in slots else literal(part) for part in _parts(pattern))


def as_regex(pattern: str, name: str = "") -> str:
    """Return the regular expression for `pattern`. Its groups are the ids and the numbers."""
    slots = {NAME: name, ID: f"({SHORT_ID})", NUMBER: r"(\d+)", OPTIONAL: "(?:", END_OPTIONAL: ")?", GAP: r"\s*"}
    return "".join(slots[part] if part in slots else re.escape(part) for part in _parts(pattern))


def fixed_parts(pattern: str) -> list[str]:
    """Return the texts that every match of `pattern` contains, in their order."""
    return [part for part in _parts(without_optional(pattern)) if part not in SLOTS]


def without_optional(pattern: str) -> str:
    return re.sub(f"{OPTIONAL}.*?{END_OPTIONAL}", "", pattern, flags=re.DOTALL)


def _parts(pattern: str) -> list[str]:
    """Split `pattern` into slots and the texts between them, with a GAP wherever whitespace is free."""
    spaced = []
    for previous, atom in itertools.pairwise(["", *atoms(pattern)]):
        if atom in PUNCTUATION or (previous, atom) == ('"', ":"):
            spaced += [GAP, atom, GAP]
        else:
            spaced.append(GAP if "\n" in atom else atom)
    text = re.sub(rf"\s*{GAP}[\s{GAP}]*", GAP, "".join(spaced))
    return [part for part in re.split(f"([{''.join(SLOTS)}])", text) if part]
