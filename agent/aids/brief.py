"""Showing up front the files that a task or a failure is about, since small models open the wrong ones."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from inhouse.agent.aids.source.outline import DEFINITION, definition_around
from inhouse.agent.text.clipping import clip
from inhouse.agent.text.file_names import named
from inhouse.agent.text.lines import lines_of

WORD = re.compile(r"[^\W\d]\w{2,}")
NUMBERED = re.compile(r"\b[a-z]+[-#]\d+\b")
"""The name of one of many entries that are otherwise alike."""
PLACE = re.compile(r"(?i)\b(?:in|inside|fix|edit|update|delete|rename|move) [`'\"]?([\w./-]*(\.[a-z]\w*))")
QUERY_WORDS = 60
SHOWN_FILES = 2
FILE_CHARACTERS = 1200
FAILURE_CHARACTERS = 500
AROUND = 3
"""How many lines are shown on each side of the best line of a long file, where no whole definition is."""
NOISE = re.compile(r"[\s^~=_.EF{}-]*|Traceback .*|Ran \d+ tests? in .*|FAILED \(.*\)|Node\.js v.*|node:\S+")
UNCOPYABLE = re.compile("(?m)^``|[\ud800-\udfff]")
"""What would end a block of code, and bytes that are not UTF-8."""
RAISED_IN = re.compile(r'File "(.*)", line .*\n(?: {4}.*\n)*\w+Error')
FOREIGN_FRAME = re.compile(r'^ *File "[/<].*\n(?: {4}.*\n)*|^ +at .*\(?node:.*\n?', re.MULTILINE)


@dataclass(frozen=True)
class Excerpt:
    path: str
    lines: Sequence[str]
    """The lines of the whole file."""
    shown: slice

    @property
    def text(self) -> str:
        return "\n".join(self.lines[self.shown])

    def tells_all(self, question: str) -> bool:
        """Say whether it is the whole file, or the definition that `question` names."""
        head = DEFINITION.match(self.text.lstrip())
        is_named = bool(head and (head[1] or head[2]) in WORD.findall(question))
        return (is_named or self.shown == slice(0, len(self.lines))) and len(self.text) <= FILE_CHARACTERS

    def states_amount(self, question: str) -> bool:
        """Say whether a "how many" is answered by one line, such as `keep_days = 14`, and needs no counting."""
        asked = re.search(r"how many (\w+)", question.lower())
        lines = [line for line in self.lines if asked and asked[1] in line.lower()]
        return len(lines) == 1 and bool(re.search(r"[=:]\W*\d+\W*$", lines[0]))

    @property
    def is_rewritable(self) -> bool:
        return len(self.text) <= FILE_CHARACTERS and self.is_copyable

    @property
    def is_copyable(self) -> bool:
        return not UNCOPYABLE.search(self.text)

    def __str__(self) -> str:
        first = self.shown.start + 1
        last = self.shown.stop
        count = len(self.lines)
        title = self.path if last - first + 1 == count else f"{self.path}, only lines {first} to {last} of {count}"
        return fenced(title, clip(self.text, FILE_CHARACTERS))


def fenced(title: str, text: str, language: str = "") -> str:
    return f"{title}:\n```{language}\n{text}\n```"


def essence(output: str) -> str:
    """Return a check's output without rulers, and without the stack frames that lie outside the project."""
    lines = FOREIGN_FRAME.sub("", output).splitlines()
    return clip("\n".join(line for line in lines if not NOISE.fullmatch(line)), FAILURE_CHARACTERS)


def missing(task: str, names: Collection[str]) -> str:
    """Return the file that the task is to be done in, if the project lacks it but has others of its type."""
    place = PLACE.search(task)
    is_file = place and any(name.endswith(place[2]) for name in names)
    return place[1] if place and is_file and not named(task, names) else ""


def excerpts(files: Mapping[str, str], task: str, failure: str) -> list[Excerpt]:
    """Return the files that the task names, or else those that best share its and the failure's rare words."""
    lowered = {name: f"{name}\n{text}".lower() for name, text in files.items()}
    query = f"{task}\n{failure}".lower()
    words = list(dict.fromkeys([*NUMBERED.findall(task.lower()), *WORD.findall(query)]))[:QUERY_WORDS]
    holders = {word: [name for name, text in lowered.items() if word in text and _has(word, text)] for word in words}
    weights = {word: math.log(1 + len(files) / len(names)) for word, names in holders.items() if names}
    scores = dict.fromkeys(files, 0.0)
    for word, weight in weights.items():
        for name in holders[word]:
            scores[name] += weight * (3 if _defines(word, lowered[name]) else 1)
    raised_in = " ".join(RAISED_IN.findall(failure))
    for name in (*named(failure, files), *named(raised_in, files)):
        scores[name] += 10
    best = max(scores.values(), default=0)
    candidates = named(task, files) or [name for name, score in scores.items() if score > 0.6 * best]
    chosen = sorted(candidates, key=scores.__getitem__, reverse=True)[:SHOWN_FILES]
    if failure and not named(task, files) and not any(_is_code(files[name]) for name in chosen):
        # A failure quotes the data that it was given, but the fault is as often in the code that read it.
        related = (name for name in sorted(files, key=scores.__getitem__, reverse=True) if scores[name])
        if code := next((name for name in related if _is_code(files[name])), None):
            chosen[SHOWN_FILES - 1 :] = [code]
    return [_excerpt(name, files[name], weights) for name in chosen]


def _excerpt(name: str, text: str, weights: Mapping[str, float]) -> Excerpt:
    lines = lines_of(text)
    if len(text) <= FILE_CHARACTERS:
        return Excerpt(name, lines, slice(0, len(lines)))
    hits = {word: [n for n, line in enumerate(lines) if word in line.lower()] for word in weights}
    scores = [0.0] * len(lines)
    for word, numbers in hits.items():
        for number in numbers:
            scores[number] += weights[word] * (3 if _defines(word, lines[number].lower()) else 1) / len(numbers)
    best = scores.index(max(scores))
    shown = definition_around(lines, best)
    if not shown or len("\n".join(lines[shown])) > FILE_CHARACTERS:
        shown = _paragraph(lines, best) or slice(max(0, best - AROUND), min(len(lines), best + AROUND + 1))
    return Excerpt(name, lines, shown)


def _paragraph(lines: Sequence[str], number: int) -> slice | None:
    """Return the lines around `number` up to a blank one on each side, if they are several but few."""
    start = next((n for n in range(number, 0, -1) if not lines[n - 1].strip()), 0)
    stop = next((n for n in range(number, len(lines)) if not lines[n].strip()), len(lines))
    return slice(start, stop) if 1 < stop - start <= 4 * AROUND else None


def _is_code(text: str) -> bool:
    return any(head and head[1] for head in map(DEFINITION.match, text.splitlines()))


def _has(word: str, text: str) -> bool:
    return bool(re.search(rf"(?<![a-z]){word}s?(?![a-z])", text))


def _defines(word: str, text: str) -> bool:
    return bool(re.search(rf"\b(def|function|func|fn|class)\s+{word}\b", text))
