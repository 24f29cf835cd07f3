"""Telling the changes to tests that follow from the work, as after a rename or a removal, from those that do not."""

import difflib
import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from inhouse.agent.verification.evidence.sorting import Evidence, TextChange

NAME = re.compile(r"[^\W\d]\w*")
DEFINITION = re.compile(
    r"(?m)\b(?:def|class|function|func(?: \(.*?\))?|fn|const|type|struct|enum|trait|mod|interface) +(\w+)"
    r"|^(?:var |let |(?:module\.)?exports\.)?(\w+) *="
)
DECLARATION = re.compile(
    r"(?m)^[ \t]*(?:[\w()]+ ){0,2}(?:def|class|function|func(?: \(.*?\))?|fn|struct) (\w+) ?[(:<{]"
)
"""A function or type, written so that no sentence in a comment passes for one."""
COMMENT = re.compile(r"\s*(#(?!\[)|//(?![/!]|go:build)|/?\*|$)")
ASSERTION = re.compile(r"(?i)assert|\bexpect\b|\.should\b|\braises\b|\bt\.(error|fatal|fail|is|equal|deep|ok)|>>>")
CONSTANT = r"""(?:[-\d.]+|(?i:true|false|none|null)|"[^"]*"|'[^']*')"""
CONSTANT_ASSERTION = re.compile(rf"[\w.!]+[ (](?:{CONSTANT}|\)\.\w+\(|[ ,=!<>])*+\)?;?(?<![(,])")
"""An assertion about constants alone, which tests nothing."""
TEST_DEFINITION = re.compile(r"\b(def test|func (Test|Example))|#\[(\w+::)?test\b|\b(it|test)\(")
SILENCING = re.compile(
    r"(?i)\b(skip(if|test|unless|now|f)?|xfail|expectedFailure|x(it|test|describe)|should_panic|__test__|collect_ignore)\b"
    r"|\.(only|todo|failing)\b|#\[(ignore|cfg\((any\(\)|false))|go:build|exit\b|\bquit\(|^return;?$"
)
"""What keeps a test from running, or from counting."""
SHORTEST_NAME = 3


@dataclass(frozen=True)
class Hunk:
    """Neighbouring changed lines of one piece of evidence, without comments and empty lines."""

    evidence: Evidence
    removed: Sequence[str]
    added: Sequence[str]

    @property
    def silences(self) -> bool:
        return count(SILENCING, self.added) > count(SILENCING, self.removed)

    @property
    def gain(self) -> int:
        """How many more tests and assertions there are than before."""
        return sum(self._gains)

    @property
    def takes_away(self) -> bool:
        return min(self._gains) < 0 or self.silences or len(self.added) < len(self.removed)

    @property
    def _gains(self) -> list[int]:
        added, removed = (
            [line for line in lines if not CONSTANT_ASSERTION.fullmatch(line)] for lines in (self.added, self.removed)
        )
        return [count(kind, added) - count(kind, removed) for kind in (ASSERTION, TEST_DEFINITION)]


@dataclass(frozen=True)
class Work:
    """What a run has changed apart from the evidence."""

    task: str
    changes: Sequence[TextChange]

    @functools.cached_property
    def added_lines(self) -> list[str]:
        return [line for change in self.changes for line in _only_in(change.after, change.before)]

    @property
    def silences(self) -> bool:
        """Whether the code itself may now keep tests from running."""
        return any(map(SILENCING.search, self.added_lines))

    @property
    def is_where_the_task_points(self) -> bool:
        """Whether a word of the task is in the name of a changed file, or of something that such a file defined."""
        existing = [change for change in self.changes if change.before is not None]
        names = [
            name for change in existing for name in (_stem(change.path), *DECLARATION.findall(change.before or ""))
        ]
        named, spoken = (
            {word.removesuffix("s") for word in _plain_words(text)} for text in (" ".join(names), self.task)
        )
        return any(len(word) > SHORTEST_NAME for word in named & spoken)

    def renames(self, evidence: Iterable[Evidence]) -> dict[str, str]:
        """Return each name that the work has replaced with a new one, and that the evidence replaces likewise."""
        found = {}
        for hunk in (hunk for each in evidence for hunk in hunks(each, {})):
            before = NAME.findall("\n".join(hunk.removed))
            after = NAME.findall("\n".join(hunk.added))
            for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
                if end - start == new_end - new_start:
                    pairs = zip(before[start:end], after[new_start:new_end], strict=True)
                    found.update({old: new for old, new in pairs if self._is_renamed(old, new)})
        return found

    def explains(self, hunk: Hunk) -> bool:
        """Return whether a hunk drops the use of something that the work removed, or takes up something that is new."""
        if hunk.silences or hunk.evidence.kind == "bypass":
            return False
        removed = "\n".join(hunk.removed)
        if self._removed_names.intersection(NAME.findall(removed)) or self._removed_topics & _plain_words(removed):
            return True
        new_here = set(NAME.findall("\n".join(hunk.added))).difference(NAME.findall(hunk.evidence.before or ""))
        is_replaced = len(hunk.added) >= len(hunk.removed)
        return is_replaced and any(self._new[name] and not self._old[name] for name in new_here if _is_telling(name))

    def _is_renamed(self, old: str, new: str) -> bool:
        return self._new[old] < self._old[old] and self._new[new] > 0 and not self._old[new]

    @functools.cached_property
    def _old_text(self) -> str:
        return "\n".join(f"{_stem(each.path)} =\n{each.before}" for each in self.changes if each.before is not None)

    @functools.cached_property
    def _new_text(self) -> str:
        return "\n".join(f"{_stem(each.path)} =\n{each.after}" for each in self.changes if each.after is not None)

    @functools.cached_property
    def _old(self) -> Counter[str]:
        return Counter(NAME.findall(self._old_text))

    @functools.cached_property
    def _new(self) -> Counter[str]:
        return Counter(NAME.findall(self._new_text))

    @functools.cached_property
    def _removed_names(self) -> set[str]:
        """The functions, types and modules that are no longer defined."""
        return set(filter(_is_telling, _defined(self._old_text) - _defined(self._new_text)))

    @functools.cached_property
    def _removed_topics(self) -> set[str]:
        """The task's words that the code no longer has, such as the name of an option."""
        gone = _plain_words(self._old_text) - _plain_words(self._new_text)
        return {word for word in gone & _plain_words(self.task) if len(word) > SHORTEST_NAME}


def renamed(text: str, renames: dict[str, str]) -> str:
    return NAME.sub(lambda name: renames.get(name[0], name[0]), text) if renames else text


def hunks(evidence: Evidence, renames: dict[str, str]) -> Iterator[Hunk]:
    """Yield what has changed in a piece of evidence besides the renames."""
    before = _code_lines(renamed(evidence.before or "", renames))
    after = _code_lines(evidence.after or "")
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            yield Hunk(evidence, before[start:end], after[new_start:new_end])


def count(pattern: re.Pattern[str], lines: Iterable[str]) -> int:
    return sum(1 for line in lines if pattern.search(line))


def _code_lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if not COMMENT.match(line)]


def _only_in(text: str | None, other: str | None) -> Iterator[str]:
    return (Counter((text or "").splitlines()) - Counter((other or "").splitlines())).elements()


def _defined(text: str) -> set[str]:
    return {declared or assigned for declared, assigned in DEFINITION.findall(text)}


def _plain_words(text: str) -> set[str]:
    """Return the words of a text in lower case, with names in snake case and camel case taken apart."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", text)}


def _is_telling(name: str) -> bool:
    return len(name) >= SHORTEST_NAME and name not in ("pass", "return", "true", "True", "self", "None")


def _stem(path: str) -> str:
    return PurePosixPath(path).stem
