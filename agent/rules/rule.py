"""What a file of permissions holds, and whether one rule applies to one act."""

import functools
import re
import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

import psutil
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from inhouse.agent.rules import tool_names, typos
from inhouse.agent.rules.globs import path_regex
from inhouse.agent.rules.network import Hosts, as_tuple
from inhouse.agent.rules.options import has_all
from inhouse.agent.rules.shell import QUOTED, Words, parse

Decision = Literal["allow", "ask", "deny"]
STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
TierName = Literal["auto", "bubblewrap", "podman", "docker", "landlock", "seatbelt", "none"]
WRAPPERS = {
    *("sudo", "doas", "env", "nice", "ionice", "nohup", "time", "timeout", "xargs", "command", "builtin", "exec"),
    *("setsid", "stdbuf", "flock", "watch", "find", "busybox", "coproc", "uv", "uvx", "npx", "poetry", "ssh"),
}
"""These programs run a command that is among their arguments."""
PATH_FAULTS = {
    r"(^|/)\.\.(/|$)": "a path cannot have .. in it",
    r"\\": "a path has / between its names, and no backslash",
    r"\{[^{}]*,[^{}]*\}": "a path has no {a,b}: list each",
    r"^!": "a path cannot be negated with !",
    r"^(\$\{?[A-Z_]+\}?|~\w+)/|^~$": "a path has no variables, and only ~/ stands for a home folder",
    r"\s/|/\s|\t|, +\S*[*/]": "a path has stray whitespace, or is several paths: write ? for a space that you mean",
    r"^(['\"]).*\1$|^[A-Z]\w+\(.*\)$": "a path stands by itself, with no quotes or tool around it",
}
COMMAND_FAULTS = {
    r"[|&;<>`]|\$\(": "a pattern is one command, with no operator or redirect: list each command by itself",
    r"^\w+=": "a pattern begins with its program, not with a variable",
    r"^\w+\(.*\)$": "a pattern is only the command's words, such as git push *",
}


def _check_absolute(path: str) -> str:
    if not path.startswith(("/", "~/")):
        raise ValueError("a granted path must begin with / or ~/")
    return path


def check_path(pattern: str) -> str:
    """Return the pattern without whitespace around it, or raise ValueError if it would not match what it seems to."""
    pattern = typos.check_pattern(pattern)
    _check_faults(pattern, typos.BRACKETS.sub("?", pattern), PATH_FAULTS)
    return pattern


def check_command(pattern: str) -> str:
    """Return the pattern without whitespace around it, or raise ValueError if no command could match it."""
    pattern = typos.check_pattern(pattern)
    program, *arguments = _split(pattern)
    _check_faults(pattern, typos.BRACKETS.sub("?", QUOTED.sub("?", pattern)), COMMAND_FAULTS)
    if not program or (" " in program and "/" not in program):
        raise ValueError(f"{pattern!r} has quotes around more than its program")
    for word in (program, *(word.partition("=")[0] for word in arguments if word.startswith("-"))):
        if "/" not in word:
            typos.check_ascii(word)
    return pattern


def _check_faults(pattern: str, bare: str, faults: dict[str, str]) -> None:
    for sign, fault in faults.items():
        if re.search(sign, bare):
            raise ValueError(f"{fault} (in {pattern!r})")


def _trimmed(text: str) -> str:
    return typos.check_visible(text.strip(" "))


Text = Annotated[str, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
Name = Annotated[Text, AfterValidator(_trimmed)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_tuple)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_tuple)]
Granted = Annotated[tuple[Annotated[Name, AfterValidator(_check_absolute)], ...], BeforeValidator(as_tuple)]
Tools = Annotated[tuple[Annotated[Text, AfterValidator(tool_names.check)], ...], BeforeValidator(as_tuple)]
Paths = Annotated[tuple[Annotated[Text, AfterValidator(check_path)], ...], BeforeValidator(as_tuple)]
Commands = Annotated[tuple[Annotated[Text, AfterValidator(check_command)], ...], BeforeValidator(as_tuple)]
Options = Annotated[tuple[Annotated[Text, AfterValidator(typos.check_pattern)], ...], BeforeValidator(as_tuple)]


@dataclass(frozen=True)
class Act:
    """An act is one thing that a call would do: use a tool at all, touch a path, or run one command."""

    tool: str
    path: str | None = None
    """The path is absolute and normalised."""
    words: Words | None = None
    outside: bool = False
    is_plain: bool = True
    line: str = ""
    """This is the whole line that the command is part of."""
    places: tuple[str, ...] = ()
    """These are the words of that line as absolute paths. They show which inner projects it concerns."""
    subject: str = ""
    """This is the sub-agent or the skill that the call names."""


class Table(BaseModel):
    """A table of a permissions file is frozen, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Rule(Table):
    decision: Decision
    tool: Tools = ("*",)
    path: Paths = ()
    command: Commands = ()
    options: Options | None = None
    """A lone * in an allowed command stands for no options but these."""
    outside: bool = False
    reason: str = ""
    examples: Texts = ()
    counterexamples: Texts = ()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.decision != "allow" and any(pattern.endswith(":*") for pattern in self.command):
            raise ValueError("a command does not end in :* here: leave that out, or write [:]* for a colon")
        if any(not getattr(self, key) for key in self.model_fields_set & {"tool", "path", "command"}):
            raise ValueError("an empty list would make the rule apply to everything, or to nothing")
        if self.path and (self.command or self.outside):
            raise ValueError("path goes with neither command nor outside")
        if self.options is not None and not (self.command and self.decision == "allow"):
            raise ValueError("options belongs in a rule that allows a command")
        if (self.command or self.outside) and not self.matches_tool("bash"):
            raise ValueError("command and outside are about the tool bash, which this rule leaves out")
        if self.path and all(pattern.lower() in ("bash", "shell") for pattern in self.tool):
            raise ValueError("bash has no path: to keep commands from one, name the tool read or write")
        for example in (*self.examples, *self.counterexamples):
            should_match = example in self.examples
            if self._covers(example) != should_match:
                fault = "does not match" if should_match else "matches"
                raise ValueError(f"the rule {fault} {example!r}")
        return self

    def _covers(self, example: str) -> bool:
        if self.path:
            return self.matches_path(f"/top/{example}", "/top", "/home")
        if not self.command:
            return self.matches_tool(example)
        script = parse(example)
        found = [self.matches_words(words, script.is_plain) for words in script.commands]
        return all(found) if self.decision == "allow" else any(found)

    @property
    def is_specific(self) -> bool:
        """Say whether the rule is about some calls of a tool, rather than all."""
        return bool(self.path or self.command)

    def title(self, number: int) -> str:
        """Return what the user can find the rule by, given its place in its file."""
        return f"rule {number}"

    def matches(self, act: Act, top: str, home: str) -> bool:
        """Say whether it applies to an act of one of its tools. Relative paths start at `top`."""
        if self.path:
            return act.path is not None and self.matches_path(act.path, top, home)
        return not self.command or (act.words is not None and self.matches_words(act.words, act.is_plain))

    def matches_tool(self, tool: str) -> bool:
        """Match our own name of a tool. A rule that denies or asks also matches by its other names."""
        return _is_tool_among(tool, self.tool, self.decision != "allow")

    def matches_path(self, path: str, top: str, home: str) -> bool:
        """Say whether a pattern matches the path or a folder above it.

        Some file systems ignore case, so a rule that denies or asks does too.
        """
        expression = path_regex(self.path, top, home, any_case=self.decision != "allow")
        return bool(expression.fullmatch(f"{path}/"))

    def names(self, path: str) -> bool:
        """Say whether the rule singles out this file, rather than a folder around it."""
        names = (PurePosixPath(pattern).name for pattern in self.path)
        return any(name.strip("*") and fnmatchcase(PurePosixPath(path).name, name) for name in names)

    def matches_words(self, words: Words, is_plain: bool) -> bool:
        """Say whether a pattern matches the command.

        A rule that allows must match word for word. In one that denies or asks, any other words may come between.
        """
        if self.decision == "allow":
            return is_plain and any(_matches_exactly(_split(pattern), words, self.options) for pattern in self.command)
        return any(_matches_loosely(_split(pattern), words, unknown=False) for pattern in self.command)

    def may_match_words(self, words: Words) -> bool:
        """Say whether it would match for some value of the unknown words, or some meaning of the unknown options."""
        return any(_matches_loosely(_split(pattern), words, unknown=True) for pattern in self.command)

    def is_wider_than(self, other: "Rule", words: Words) -> bool:
        """Say whether the other rule singles out the command by more words than the patterns that allow it here."""
        prefixes = [_split(each) for each in self.command if _matches_exactly(_split(each), words, self.options)]
        patterns = [_split(each) for each in other.command if _matches_loosely(_split(each), words, unknown=True)]
        return not all(_matches_loosely(pattern, prefix, unknown=False) for pattern in patterns for prefix in prefixes)


class SandboxSettings(Table):
    tier: TierName = "auto"
    image: Annotated[str, Field(pattern=r"^(\w\S*)?$")] = ""
    memory_mib: Annotated[int, Field(ge=16)] = Field(default_factory=lambda: psutil.virtual_memory().total // 2**21)
    processes: Annotated[int, Field(ge=8, le=2**20)] = 1024
    read: Granted = ()
    write: Granted = ()
    ports: tuple[Annotated[int, Field(ge=1, le=65535, strict=True)], ...] = ()
    hosts: Hosts = ()
    network: bool = False
    variables: Names = ()


class Permissions(Table):
    format: Literal[1] = 1
    rule: tuple[Rule, ...] = ()
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)


def literal_path(path: Path) -> str:
    """Return a pattern that matches the path, whatever characters it has."""
    return re.sub(r"[*\[]", "?", str(path))


@functools.cache
def _is_tool_among(tool: str, patterns: tuple[str, ...], by_any_name: bool) -> bool:
    if by_any_name:
        return any(tool_names.is_named(tool, pattern) for pattern in patterns)
    return any(fnmatchcase(tool.lower(), pattern.lower()) for pattern in patterns)


@functools.cache
def _split(pattern: str) -> tuple[str, ...]:
    return tuple(shlex.split(pattern))


def _matches_exactly(pattern: tuple[str, ...], words: Words, options: tuple[str, ...] | None) -> bool:
    """Say whether the words match the pattern one for one, where a lone star stands for any number of words."""
    positions = _past_stars(pattern, {0})  # How far into the pattern the words so far can have led.
    for word in words:
        if word is None:
            return False
        fits_star = options is None or not word.startswith("-") or any(fnmatchcase(word, known) for known in options)
        reached = set[int]()
        for position in positions - {len(pattern)}:
            if pattern[position] == "*":
                if fits_star:
                    reached.add(position)
            elif fnmatchcase(word, pattern[position]):
                reached.add(position + 1)
        positions = _past_stars(pattern, reached)
    return len(pattern) in positions


def _past_stars(pattern: tuple[str, ...], positions: set[int]) -> set[int]:
    """Return the positions, and those that they lead to when a star stands for no word."""
    reached = set(positions)
    for position, part in enumerate(pattern):
        if part == "*" and position in reached:
            reached.add(position + 1)
    return reached


def _matches_loosely(pattern: tuple[str, ...], words: Words, *, unknown: bool) -> bool:
    """Say whether the command, or one that it wraps, has the pattern's program and all of its words.

    With `unknown`, words and options whose meaning is not known count as a match.
    """
    program, *wanted = pattern
    is_wrapped = bool(words) and PurePosixPath(words[0] or "").name in WRAPPERS
    for index, word in enumerate(words if is_wrapped else words[:1]):
        if word is None and unknown:
            return True
        name = PurePosixPath(word or "").name
        if fnmatchcase(name, PurePosixPath(program).name):
            rest = [word or "" for word in words[index + 1 :]]
            if has_all(name, wanted, rest, guess=unknown) or (unknown and None in words[index:]):
                return True
    return False
