"""Searching with a client's regular expression, in bounded time and memory."""

import functools
import re
import warnings
from re import _parser  # type: ignore[attr-defined]
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import regex

MAX_WEIGHT = 10_000
CLASS_OR_ESCAPE = re.compile(r"\\[dDsSwW]|\\[pP]\{[\w=]+\}|(\\.)")
GROUP_NAME = re.compile(r"\(\?<\w+>")


@functools.lru_cache(maxsize=64)
def searcher(pattern: str) -> "regex.Pattern[str] | None":
    """Compile `pattern` with the regex package, or return None if it cannot be used.

    Unlike `re`, that package takes a timeout and reads Unicode properties. It writes out every repetition as it
    compiles, so `re` first measures a pattern of the same shape.
    """
    import regex

    shape = GROUP_NAME.sub("(", CLASS_OR_ESCAPE.sub(lambda found: found[1] or "\0", pattern[:MAX_WEIGHT]))
    try:
        with warnings.catch_warnings(action="ignore"):
            if len(pattern) + _weight(_parser.parse(shape)) > MAX_WEIGHT:
                return None
        return regex.compile(pattern, cache_pattern=False)
    except (re.error, regex.error, OverflowError, RecursionError, ValueError):
        return None


def _weight(node: Any) -> int:
    """Estimate the size of a parsed pattern once its repetitions are written out."""
    match node:
        case (_parser.MAX_REPEAT | _parser.MIN_REPEAT | _parser.POSSESSIVE_REPEAT, (least, _, inner)):
            return int(least + 1) * _weight(inner)
        case _parser.SubPattern():
            return 1 + sum(max(_weight(part), 1) for part in node.data)
    return sum(map(_weight, node)) if isinstance(node, tuple | list) else 0
