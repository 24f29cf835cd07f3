"""One complaint of a linter or parser, and which of them are new."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

NUMBER = re.compile(r"\b\d+\b")


@dataclass(frozen=True)
class Diagnostic:
    path: str
    line: int
    """Lines are counted from 1. This is 0 if the message itself says where."""
    message: str
    source: str = ""
    """The text of that line, by which the diagnostic is known again after lines have moved."""

    @property
    def wording(self) -> str:
        """The message without its numbers, which may be those of lines."""
        return NUMBER.sub("", self.message)


SAMENESS: tuple[Callable[[Diagnostic], Hashable], ...] = (
    lambda each: (each.path, each.line, each.wording, each.source),
    lambda each: (each.path, each.wording, each.source),  # Its line has moved.
    lambda each: (each.wording, each.source),  # Its line has moved to another file.
    lambda each: (each.path, each.wording),  # Its line has been edited.
)


def new_among(now: Sequence[Diagnostic], before: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Return the diagnostics that have no counterpart in `before`. The closest counterparts are paired first."""
    for key in SAMENESS:
        now, before = _unpaired(now, before, key), _unpaired(before, now, key)
    return list(now)


def _unpaired(
    diagnostics: Sequence[Diagnostic], others: Sequence[Diagnostic], key: Callable[[Diagnostic], Hashable]
) -> list[Diagnostic]:
    available = Counter(map(key, others))
    left = []
    for diagnostic in diagnostics:
        available[key(diagnostic)] -= 1
        if available[key(diagnostic)] < 0:
            left.append(diagnostic)
    return left
