"""Telling which files a check rests on: the tests, their settings and the check's own script."""

import re

TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|[._](test|spec)\.\w+$"
)
VENDORED = re.compile(r"(?i)(?:^|/)((?:_?vendor(?:ed)?|(?:third|3rd)[_-]?party|node_modules|bower_components)/)")


def is_vendored(path: str) -> bool:
    """Return whether a path lies in a folder whose name says that it holds copies of other projects."""
    return bool(VENDORED.search(path))


def is_test(path: str) -> bool:
    return bool(TEST_FILE.search(path))


def possible_scripts(check: str) -> list[str]:
    """Return the first two words of a command, since a script is run as in `./check.sh` or as in `sh check.sh`."""
    return [word.removeprefix("./") for word in check.split()[:2]]
