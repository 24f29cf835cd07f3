"""Whether a command has the options and words that a rule names, however its options are spelled."""

import functools
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

BUNDLE = re.compile("-[A-Za-z]+")
BUNDLE_WITH_VALUE = re.compile("-([A-Za-z]+)(?![A-Za-z-])")


@dataclass(frozen=True)
class Spellings:
    """This says which of one program's options mean the same, and which stand for several."""

    same: Mapping[str, Collection[str]]
    combined: Mapping[str, Sequence[str]]

    def of(self, option: str) -> set[str]:
        """Return every spelling of an option. An abbreviation stands for each known option that it begins."""
        if option in self.same or not _is_long(option):
            return {option, *self.same.get(option, ())}
        return {option}.union(*(same for known, same in self.same.items() if known.startswith(option)))

    def options_in(self, word: str) -> Iterator[str]:
        """Yield the options that a word gives: a long one without its value, or each letter of a bundle."""
        if bundle := BUNDLE_WITH_VALUE.match(word):
            for letter in bundle[1]:
                yield from self.combined.get(f"-{letter}", [f"-{letter}"])
        elif word.startswith("-"):
            yield word.partition("=")[0]


def has_all(program: str, wanted: Sequence[str], words: Sequence[str], *, guess: bool = False) -> bool:
    """Say whether the `words` after a program have the `wanted` options in any order, and the other words in order.

    With `guess`, a short and a long option that are both unknown count as one if they begin with the same letter.
    """
    spellings = _spellings(program, words)
    given = {option for word in words for option in spellings.options_in(word)}
    # Each search consumes this generator up to its match, which keeps the operands in order.
    operands = (operand for word in words for operand in _operands(word))
    parts = [part for word in wanted for part in _without_equals(word) if part != "*"]
    for part in parts:
        if not part.startswith("-"):
            is_found = any(fnmatchcase(operand, part) for operand in operands)
        elif any(_is_same_word(word, part) for word in words):
            is_found = True
        else:
            options = spellings.options_in(part) if BUNDLE.fullmatch(part) else [part]
            is_found = all(any(_is_same(each, option, spellings, guess) for each in given) for option in options)
        if not is_found:
            return False
    return True


def _is_same_word(word: str, wanted: str) -> bool:
    """Compare whole words. Many programs take a long option with either one dash or two."""
    name = word.partition("=")[0]
    return fnmatchcase(word, wanted) or (len(name) > 3 and (name == f"-{wanted}" or wanted in (name, f"-{name}")))


def _is_same(given: str, wanted: str, spellings: Spellings, guess: bool) -> bool:
    """Say whether the option that is given means the one that a rule wants."""
    meant = spellings.of(given)
    if not meant.isdisjoint(spellings.of(wanted)):
        return True
    if _is_long(wanted) and any(fnmatchcase(spelling, wanted) for spelling in meant):
        return True
    if given in spellings.same:
        return False
    if _is_long(given) and wanted.startswith(given):
        return True
    short, long = sorted((given, wanted), key=len)
    is_alike = len(short) == 2 and _is_long(long) and short[1].lower() == long[2]
    return guess and is_alike and wanted not in spellings.same


def _is_long(option: str) -> bool:
    return option.startswith("--") and len(option) > 2


def _without_equals(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("-") else [word]


def _operands(word: str) -> Iterator[str]:
    """Yield the word, and the value that is attached to it if it is an option, as in --to=prod and -XPOST."""
    yield word
    if word.startswith("-") and "=" in word:
        yield word.partition("=")[2]
    elif BUNDLE.match(word):
        yield word[2:]


def _spellings(program: str, words: Sequence[str]) -> Spellings:
    """Look up the options of a program, and of any subcommand among its words."""
    commands = {program, *(f"{program} {word}" for word in words)}
    same: dict[str, Collection[str]] = {}
    combined: dict[str, Sequence[str]] = {}
    for names, groups in _table()["same"].items():
        if not commands.isdisjoint(names.split(", ")):
            same |= {option: group.split() for group in groups for option in group.split()}
    for name in commands & _table()["combined"].keys():
        combined |= _table()["combined"][name]
    return Spellings(same, combined)


@functools.cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("options.toml").read_text(encoding="utf-8"))
