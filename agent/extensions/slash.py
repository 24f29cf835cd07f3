"""Commands that a user types as "/name arguments", and that stand for a task."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    name: str
    """Without the slash."""
    about: str
    hint: str
    """Of its arguments."""
    expand: Callable[[str], Awaitable[str]]
    """From its arguments to the task. Raises UsageProblem."""


def split(line: str) -> tuple[str, str]:
    """The name and the arguments. The name is empty for any other text, such as one that begins with a path."""
    found = re.fullmatch(r"(?s)/([^\s/]+)(?:\s+(.*))?", line.strip())
    return (found[1], found[2] or "") if found else ("", "")
