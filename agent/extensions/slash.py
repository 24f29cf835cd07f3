"""Commands that a user types as "/name arguments", and that stand for a task."""

import difflib
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from inhouse.hardware.errors import UsageProblem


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


def unknown(name: str, known: Iterable[str], meant: Sequence[str] = ()) -> UsageProblem:
    """Return the error for a name that is no command. It suggests those that may be `meant`, or else the nearest."""
    near = " or ".join(f"/{each}" for each in meant or difflib.get_close_matches(name, known, n=1))
    return UsageProblem(f"/{name} is not a command.", f"Did you mean {near}?" if near else "/help lists them.")
