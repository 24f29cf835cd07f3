"""What kind of work a task asks for, told from its English wording. A weak model picks the wrong tool half the time."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from inhouse.agent.aids.brief import PATH

Kind = Literal["lookup", "question", "creation", "filing", "renaming", "change", "other"]
"""A lookup is a question that reading answers. Filing is done to whole files, and renaming to a name in the code."""

QUESTION = re.compile(
    r"(?is)\s*(?!please|(can|could|would|will) you)"
    r"(.*\?\s*$|(explain|describe|summari[sz]e|review|list|show|tell|count)\b)"
)
LOOKUP = re.compile(r"(?i)\s*(\w+ )?(what|which|where|who|explain|describe|summari[sz]e|how(?! many| often))\b")
CREATION = re.compile(
    r"""(?ix) \s* (?:please\s+)? (?: create | write | (?:add|make) (?= \s+ (?:\S+\s+){1,3} file\b ) ) \s+
    (?: (?: the|an?|new|empty|file|script|called|named ) \s+ )*
    [`'"]? ( (?> [\w./-]*\.[a-z]\w* | \w+file ) )
    (?! [`'"]? (?: \s+file )? (?: [(/-] | \s+ (?: to|in|into|inside|under|at ) \b ) )"""
)
# Not "Remove build from the list", which is about a line.
FILING = re.compile(
    r"""(?ix) \s* (?:please\s+)? (?: delete|remove|erase|rename|move|copy ) \s+
    (?: (?: the|old|unused|file|folder|directory ) \s+ )*
    [`'"]? ( (?> [\w./-]*\w ) ) [/`'"]* (?: \s+ (?: file|folder|directory ) )?
    \s* (?: [.,!] | $ | (?:to|into|as|and)\b )"""
)
RENAMING = re.compile(
    r"(?i:\s*(please\s+)?rename\s+(the\s+)?)((function|method|class|constant)\s+`?\w+|`?(\w*_|[a-z]+[A-Z])\w*)`?\s+to\s"
)
CHANGE = re.compile(
    r"(?i)\b(add|append|bump|change|correct|decrease|delete|disable|drop|enable|fix|implement|increase|insert|lower"
    r"|make|pin|raise|remove|repair|replace|set|should|switch|turn|update|upgrade)\b"
)


@dataclass(frozen=True)
class Intent:
    kind: Kind
    path: str = ""
    """To create."""


def intent_of(task: str, exists: Callable[[str], bool]) -> Intent:
    if QUESTION.match(task):
        return Intent("lookup" if LOOKUP.match(task) else "question")
    if (creation := CREATION.match(task)) and not exists(creation[1]):
        return Intent("creation", creation[1])
    named = set(filter(exists, PATH.findall(task)))
    if (filing := FILING.match(task)) and named == {filing[1]}:
        return Intent("filing")
    if RENAMING.match(task) and not named:
        return Intent("renaming")
    return Intent("change" if CHANGE.search(task) else "other")
