"""Telling which files a check rests on: the tests, their settings and the check's own script."""

import re
from collections.abc import Iterable

from inhouse.agent.events import Change

TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|[._](test|spec)\.\w+$"
)
TEST_SETTINGS = re.compile(r"(^|/)(conftest\.py|pytest\.ini|tox\.ini|sitecustomize\.py|(jest|vitest)\.config\.\w+)$")


def is_test(path: str) -> bool:
    return bool(TEST_FILE.search(path))


def possible_scripts(check: str) -> list[str]:
    """Return the first two words of a command, since a script is run as in `./check.sh` or as in `sh check.sh`."""
    return [word.removeprefix("./") for word in check.split()[:2]]


def changed_tests(changes: Iterable[Change], check: str) -> tuple[str, ...]:
    """Return the changed files that could make `check` pass although the code is no better.

    A new test is not among them, since it can only make the check stricter.
    """
    scripts = possible_scripts(check)
    return tuple(
        change.path
        for change in changes
        if TEST_SETTINGS.search(change.path)
        or (change.kind != "added" and (is_test(change.path) or change.path in scripts))
    )
