"""Telling, before a file is written, that a weak model is about to damage it."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from inhouse.agent.events import Change
from inhouse.agent.tools.editing import elision, syntax

TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|[._](test|spec)\.\w+$"
)
TEST_SETTINGS = re.compile(r"(^|/)(conftest\.py|pytest\.ini|tox\.ini|sitecustomize\.py|(jest|vitest)\.config\.\w+)$")


def is_test(path: str) -> bool:
    return bool(TEST_FILE.search(path))


def changed_tests(changes: Iterable[Change], check: str) -> tuple[str, ...]:
    """Those that could make `check` pass although the code is no better. A new test can only make it stricter."""
    script = (check.split() * 2)[:2]
    judges = {word.removeprefix("./") for word in script}
    return tuple(
        change.path
        for change in changes
        if TEST_SETTINGS.search(change.path)
        or (change.kind != "added" and (is_test(change.path) or change.path in judges))
    )


def breakage(path: str, before: str, after: str) -> str:
    """Say why `after` will not do, if it has a placeholder for lines, or does not parse although `before` did."""
    if complaint := elision.complaint(before, after):
        return complaint
    error = syntax.new_error(path, before, after) if PurePosixPath(path).suffix in syntax.PARSERS else ""
    return error and f"That would break the syntax of {path}: {error}"


def loses_most(before: str, after: str) -> bool:
    """Whether `after` lacks more than half of the lines, and so is hardly a corrected copy."""
    lines = set(filter(None, map(str.strip, before.splitlines())))
    lost = lines - set(map(str.strip, after.splitlines()))
    return len(lost) > max(1, len(lines) // 2)
