"""Commands that a user types as "/name arguments", and that stand for a task."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    name: str
    """The name has no slash."""
    about: str
    hint: str
    """The hint describes its arguments."""
    expand: Callable[[str], Awaitable[str]]
    """This turns its arguments into the task, or raises UsageProblem."""


def split(line: str) -> tuple[str, str]:
    """Return a command's name and arguments. Both are empty for any other text, such as a path."""
    found = re.fullmatch(r"(?s)/([^\s/]+)(?:\s+(.*))?", line.strip())
    return (found[1], found[2] or "") if found else ("", "")
