"""Showing up front the files that a task or a failure is about, since small models open the wrong ones."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from inhouse.agent.code.outline import DEFINITION
from inhouse.agent.code.relevance import WORD, Relevance
from inhouse.agent.text.clipping import clip
from inhouse.agent.text.file_names import named
from inhouse.agent.text.lines import lines_of

PLACE = re.compile(r"(?i)\b(?:in|inside|fix|edit|update|delete|rename|move) [`'\"]?([\w./-]*(\.[a-z]\w*))")
SHOWN_FILES = 2
FILE_CHARACTERS = 1200
FAILURE_CHARACTERS = 500
NOISE = re.compile(r"[\s^~=_.EF{}-]*|Traceback .*|Ran \d+ tests? in .*|FAILED \(.*\)|Node\.js v.*|node:\S+")
UNCOPYABLE = re.compile("(?m)^``|[\ud800-\udfff]")
"""What would end a block of code, and bytes that are not UTF-8."""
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
    relevance = Relevance(files, task, failure)
    scores = relevance.scores
    best = max(scores.values(), default=0)
    candidates = named(task, files) or [name for name, score in scores.items() if score > 0.6 * best]
    chosen = relevance.best_first(candidates)[:SHOWN_FILES]
    if failure and not named(task, files) and not any(_is_code(files[name]) for name in chosen):
        # A failure quotes the data that it was given, but the fault is as often in the code that read it.
        related = (name for name in relevance.best_first(list(files)) if scores[name])
        if code := next((name for name in related if _is_code(files[name])), None):
            chosen[SHOWN_FILES - 1 :] = [code]
    return [Excerpt(name, lines_of(files[name]), relevance.part_of(name, FILE_CHARACTERS)) for name in chosen]


def _is_code(text: str) -> bool:
    return any(head and head[1] for head in map(DEFINITION.match, text.splitlines()))
