"""Slips that models make when they write code inside a JSON string, and what was meant."""

import re
import warnings
from collections.abc import Iterable, Iterator

LINE_NUMBER = re.compile(r"(?m)^ *\d+(?:\t|\u2192|[:|] ?)")
ESCAPE = re.compile(r"""\\([nt"'\\])""")
MEANINGS = {"n": "\n", "t": "\t"}


def without_line_numbers(text: str) -> str:
    """Remove the numbers that `read`, `cat -n` or `grep -n` puts before lines."""
    return LINE_NUMBER.sub("", text)


def unescaped(text: str) -> str:
    """Return the text that was meant, if its line breaks, tabs and quotes were escaped twice."""
    return ESCAPE.sub(lambda found: MEANINGS.get(found[1], found[1]), text)


def other_readings(before: str, old: str, new: str) -> Iterator[str]:
    """Yield what `new` may have been meant as, where it replaces `old` in the text `before`."""
    readings = dict.fromkeys([new, unescaped(new)])
    yield from list(readings)[1:]
    indent = re.search(rf"(?m)^([ \t]+){re.escape(old)}", before) if old else None
    if indent:  # `old` leaves out its line's indentation, and `new` may have it on the first line or on none.
        for reading in readings:
            yield reading.removeprefix(indent[1])
            yield re.sub(r"\n(?=.)", "\n" + indent[1], reading)


def first_valid(path: str, before: str, after: str, alternatives: Iterable[str]) -> str:
    """Return `after`, unless it breaks a Python file and one of the alternatives does not."""
    if not path.endswith(".py") or _compiles(after) or not _compiles(before):
        return after
    return next(filter(_compiles, alternatives), after)


def _compiles(source: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source.encode(errors="replace"), "file", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
