"""The prefix, such as `npm test *`, that the user can allow in the place of one command."""

import functools
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from inhouse.agent.rules.options import has_all
from inhouse.agent.rules.shell import Words

LITERAL = re.compile(r"[\w./:@+-]+", re.ASCII)
"""Such a word means the same in a pattern as in a command."""
NAME = re.compile(r"\w[\w:.-]*", re.ASCII)


def prefix_of(command: Words) -> str | None:
    """Return the pattern to offer for a command, or None if prefixes.toml has none for it."""
    words = [word or "" for word in command]
    if words and words[0] in _table()["exact"]:
        return " ".join(words) if all(map(LITERAL.fullmatch, words)) else None
    if not (words and LITERAL.fullmatch(words[0])):
        return None
    names = [PurePosixPath(words[0]).name, *words[1:]]
    for shape in _shapes():
        if len(shape) <= len(names) and all(map(_fits, names, shape)):
            return " ".join([*words[: len(shape)], "*"])
    return None


def has_risky_option(command: Words) -> bool:
    """Say whether a command has an option that no prefix covers, however it is spelled."""
    program, *words = (word or "" for word in command)
    return any(has_all(PurePosixPath(program).name, [option], words) for option in _table()["risky_options"])


def _fits(word: str, part: str) -> bool:
    return bool(NAME.fullmatch(word)) if part == "NAME" else word == part


def _shapes() -> Iterator[list[str]]:
    """Yield the words of each prefix, by itself and after each launcher."""
    for launcher in ("", *_table()["launchers"]):
        for programs, subcommands in _table()["subcommands"].items():
            for program in programs.split(", "):
                yield from (f"{launcher} {program} {subcommand}".split() for subcommand in subcommands)


@functools.cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("prefixes.toml").read_text(encoding="utf-8"))
