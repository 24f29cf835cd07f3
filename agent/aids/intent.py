"""What kind of work a task asks for, told from its English wording. A weak model picks the wrong tool half the time."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from inhouse.agent.aids.brief import PATH
from inhouse.agent.quoting import said

Kind = Literal["lookup", "question", "creation", "filing", "renaming", "change", "other"]
"""A lookup is a question that reading answers. Filing is done to whole files, and renaming to a name in the code."""

POLITE = r"(?:(?:can|could|would|will) you (?:please )?|please,? )"
VERBS = (
    "add|adjust|append|bump|change|comment out|correct|decrease|delete|disable|drop|edit|enable|fill in|fix|implement"
    "|increase|insert|lower|make(?! sure| an? )|mend|modify|pin|raise|reduce|remove|repair|replace|rewrite|set|swap"
    "|switch|turn|uncomment|update|upgrade|(?:write|define) an? (?:new )?(?:function|method|class)"
)
# Not "Use git to show the log".
CHANGE = re.compile(rf"(?i)\b({VERBS}|should|must|needs to|instead of)\b|^use (?!.* to \w)")
ORDER = re.compile(rf"(?i)(^|[.?!;]\s+|\b{POLITE}|\band (?=\w+ (it|them|the)\b))({VERBS}|create|write|rename|move)\b")
HANDS_OFF = re.compile(r"(?i)\b(don.t|do not|without) (chang|modify|edit|touch)\w* any(thing| files?)\s*([.!?,]|$)")
QUESTION = re.compile(r"(?is)(explain|describe|summari[sz]e|review|list|show|tell|count)\b|.*\?(\s|$)")
LOOKUP = re.compile(r"(?i)(\w+ (me )?)?(what|which|where|when|who|explain|describe|summari[sz]e|how(?! many| often))\b")
CREATION = re.compile(
    r"""(?ix) (?: create | write | (?:add|make) (?= \s+ (?:\S+\s+){1,3} file\b ) ) \s+
    (?: (?: the|an?|new|empty|file|script|called|named ) \s+ )*
    [`'"]? ( (?> [\w./-]*\.[a-z][\w-]* | \w+file | (?: (?<=named\ ) | (?<=called\ ) ) [\w-]+ ) )
    (?! [`'"]? (?: \s+file )? (?: [(/-] | \s+ (?: to|in|into|inside|under|at ) \b ) )"""
)
# Not "Remove build from the list", which is about a line.
FILING = re.compile(
    r"""(?ix) (?: delete|remove|erase|rename|move|copy | get\ rid\ of | back\ up
    | (?:make|put) (?: \ a\ (?:copy|backup)\ of | (?= \ \S+\ (?:executable|read-only) ) ) ) \s+
    (?: (?: the|old|unused|file|folder|directory ) \s+ )*
    [`'"]? ( (?> [\w./-]*\w ) ) [/`'"]* (?: \s+ (?: file|folder|directory ) )?
    \s* (?: [.,!] | $ | (?:to|into|as|and|executable|read-only)\b )"""
)
WIDELY = r"\b(everywhere|across|throughout|callers?|calls|uses|usages|references|imports)\b"
RENAMING = re.compile(
    rf"""(?x) (?i: rename \s+ (the\s+)? )
    ( (function|method|class|constant|variable) \s+ `?\w+ | `?(\w*_|[a-z]+[A-Z])\w*
    | `?\w+ (?= .* {WIDELY} ) ) `? \s+ to \s"""
)


@dataclass(frozen=True)
class Intent:
    kind: Kind
    path: str = ""
    """To create, to file, or to rename in."""


def intent_of(task: str, exists: Callable[[str], bool], spaced: Iterable[str] = ()) -> Intent:
    """`spaced` are the names of files in the task that hold spaces."""
    task, real = said(task).strip(), {name.replace(" ", "_"): name for name in spaced}
    if polite := re.match(POLITE, task, re.IGNORECASE):
        task = re.sub(r"\?(?=\s|$)", ".", task[polite.end() :], count=1)
    if HANDS_OFF.search(task) or (QUESTION.match(task) and not ORDER.search(task)):
        return Intent("lookup" if LOOKUP.match(task) else "question")
    if (creation := CREATION.match(task)) and not exists(creation[1]):
        return Intent("creation", creation[1])
    for word, name in real.items():
        task = task.replace(name, word)
    named = {word for word in PATH.findall(task) if exists(real.get(word, word))}
    if (filing := FILING.match(task)) and named == {filing[1]}:
        return Intent("filing", real.get(filing[1], filing[1]))
    if RENAMING.match(task) and len(named) <= 1:
        return Intent("renaming", *(real.get(word, word) for word in named if not re.search(WIDELY, task)))
    return Intent("change" if CHANGE.search(task) else "other")
