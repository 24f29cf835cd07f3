"""Finding the scripts that a check consists of, as opposed to those that it tests."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import PurePosixPath

RUNNER = re.compile(
    r"\b(pytest|unittest|jest|vitest|mocha|rspec|tox|ctest|node --test|(npm|yarn|pnpm)( run)? test|(go|cargo) test)\b"
)
OTHER_CHECKERS = re.compile(r"\b(ruff|mypy|flake8|eslint|tsc|shellcheck|make (test|check|lint))\b")
CHECK_LIKE = re.compile(r"(?i)(^|[/_.-])((run)?(check|test)s?|verify|ci|lint|grade|smoke)([/_.-]|$)")
WORD = re.compile(r"[\w./-]*\w")
INTERPRETED = re.compile(
    r"(?m)(?:\b(?:python[\d.]*|node|tsx|ruby|perl)(?: +-\S+)* +|(?:^|[\s\"])\./)[\"']?([\w./-]*\w)"
)
RECIPES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.yml",),
    **dict.fromkeys(("npm", "yarn", "pnpm", "bun"), ("package.json",)),
}
"""The files from which each program takes its commands."""
SHELL_SUFFIXES = (".sh", ".bash", ".mk", ".bats", "")
IDLE_LINE = re.compile(r"\s*(#.*|true|:|exit( 0)?|set [-+].*|echo (['\"]?)(?i:ok|pass\w*|done)\3)?\s*")


@dataclass(frozen=True)
class CheckScripts:
    own: frozenset[str]
    """The scripts that do the checking."""
    called: frozenset[str]
    """All the files that the check runs or names, which may also be what it tests."""
    words: frozenset[str]
    """The words of the command and of its own scripts."""
    has_runner: bool
    """Whether it starts a test runner that is known to report its tests."""


def scripts_of(command: str, task: str, names: Collection[str], read: Callable[[str], str]) -> CheckScripts:
    """Follow a command through the scripts that it calls, as they were before the run."""
    by_file_name = defaultdict(list)
    for name in names:
        by_file_name[name.rpartition("/")[2]].append(name)

    def files_for(word: str) -> list[str]:
        """Return the files that a word may lead to, from whichever folder the script is in just then."""
        found = by_file_name.get(word.rpartition("/")[2], [])
        exact = word.removeprefix("./")
        return [exact] if exact in found else found

    own: set[str] = set()
    called: set[str] = set()
    texts = [command]
    for text in texts:
        words = set(WORD.findall(text))
        recipes = {name for word in words for recipe in RECIPES.get(word, ()) for name in files_for(recipe)}
        named = {name for word in words for name in files_for(word)}
        named.update(name for name in names if " " in name and name in text)
        interpreted = {name for word in INTERPRETED.findall(text) for name in files_for(word)}
        called |= named
        decides_alone = text is command and not re.search(r"[|`>]|\$\(", command)
        for name in sorted((recipes | named) - own):
            if name in recipes or name.endswith(".mk"):
                is_own = True
            elif is_shell(name):
                is_own = _checks(name, read(name)) or (decides_alone and PurePosixPath(name).name not in task)
                is_own &= "." in PurePosixPath(name).name or read(name).startswith("#!")
            else:
                is_own = name in interpreted and bool(CHECK_LIKE.search(name))
            if is_own:
                own.add(name)
                texts.append(read(name))
    everything = "\n".join(texts)
    return CheckScripts(
        frozenset(own), frozenset(called), frozenset(WORD.findall(everything)), bool(RUNNER.search(everything))
    )


def is_shell(name: str) -> bool:
    return PurePosixPath(name).suffix in SHELL_SUFFIXES


def does_nothing(script: str) -> bool:
    return all(map(IDLE_LINE.fullmatch, script.splitlines()))


def _checks(name: str, script: str) -> bool:
    return bool(CHECK_LIKE.search(name) or RUNNER.search(script) or OTHER_CHECKERS.search(script))
