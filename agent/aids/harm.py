"""Telling, before a file is written, that a weak model is about to damage it."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath

PARSERS: dict[str, Callable[[str], object]] = {".py": ast.parse, ".json": json.loads, ".toml": tomllib.loads}
TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|[._](test|spec)\.\w+$"
)


def is_test(path: str) -> bool:
    return bool(TEST_FILE.search(path))


def breakage(path: str, before: str, after: str) -> str:
    """Why `after` will not do, if it does not parse although `before` did."""
    error = _syntax_error(path, after)
    return f"That would break the syntax of {path}: {error}" if error and not _syntax_error(path, before) else ""


def _syntax_error(path: str, text: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            PARSERS.get(PurePosixPath(path).suffix, str)(text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error) or type(error).__name__
    return ""


def loses_most(before: str, after: str) -> bool:
    """Whether `after` lacks more than half of the lines, and so is hardly a corrected copy."""
    lines = set(filter(None, map(str.strip, before.splitlines())))
    lost = lines - set(map(str.strip, after.splitlines()))
    return len(lost) > max(1, len(lines) // 2)
