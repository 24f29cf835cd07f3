"""What a file of permissions holds, and whether one rule applies to one act."""

import functools
import re
import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

import psutil
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from inhouse.agent.permissions.shell import Words, parse

Decision = Literal["allow", "ask", "deny"]
STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
TierName = Literal["auto", "bubblewrap", "podman", "docker", "landlock", "seatbelt", "none"]
WRAPPERS = {
    *("sudo", "doas", "env", "nice", "ionice", "nohup", "time", "timeout", "xargs", "command", "builtin", "exec"),
    *("setsid", "stdbuf", "flock", "watch", "find", "busybox", "coproc", "uv", "uvx", "npx", "poetry", "ssh"),
}
"""Programs that run a command which is among their arguments."""
BUNDLE = re.compile("-[A-Za-z]+")


def _listed(value: object) -> object:
    return (value,) if isinstance(value, str) else value


def _rooted(path: str) -> str:
    if not path.startswith(("/", "~/")):
        raise ValueError("a granted path must begin with / or ~/")
    return path


Text = Annotated[str, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_listed)]
Granted = Annotated[tuple[Annotated[Text, AfterValidator(_rooted)], ...], BeforeValidator(_listed)]


@dataclass(frozen=True)
class Act:
    """One thing that a call would do: use a tool at all, touch a path, or run one command."""

    tool: str
    path: str | None = None
    """Absolute."""
    words: Words | None = None
    outside: bool = False
    is_plain: bool = True


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Rule(Table):
    decision: Decision
    tool: Texts = ("*",)
    path: Texts = ()
    command: Texts = ()
    options: Texts | None = None
    """The only options that a lone * in an allowed command stands for."""
    outside: bool = False
    reason: str = ""
    examples: Texts = ()
    counterexamples: Texts = ()

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if any(not getattr(self, key) for key in self.model_fields_set & {"tool", "path", "command"}):
            raise ValueError("an empty list would make the rule apply to everything, or to nothing")
        if self.path and (self.command or self.outside):
            raise ValueError("path goes with neither command nor outside")
        if self.options is not None and not (self.command and self.decision == "allow"):
            raise ValueError("options belongs in a rule that allows a command")
        if any(".." in pattern.split("/") for pattern in self.path):
            raise ValueError("a path cannot have .. in it")
        for pattern in self.command:
            _split(pattern)
        for example in (*self.examples, *self.counterexamples):
            if self._covers(example) != (example in self.examples):
                raise ValueError(f"the rule {'does not match' if example in self.examples else 'matches'} {example!r}")
        return self

    def _covers(self, example: str) -> bool:
        if self.path:
            return self.matches_path(f"/top/{example}", "/top", "/home")
        if not self.command:
            return self.matches_tool(example)
        script = parse(example)
        found = [self.matches_words(words, script.is_plain) for words in script.commands]
        return all(found) if self.decision == "allow" else any(found)

    def matches_tool(self, tool: str) -> bool:
        return any(fnmatchcase(tool.lower(), pattern.lower()) for pattern in self.tool)

    def matches_path(self, path: str, top: str, home: str) -> bool:
        """A pattern that matches a folder matches all in it. Some file systems ignore case, so a refusal does too."""
        return bool(_paths(self.path, top, home, self.decision != "allow").fullmatch(path))

    def names(self, path: str) -> bool:
        """Whether it singles out this file, rather than a folder around it."""
        names = (PurePosixPath(pattern).name for pattern in self.path)
        return any(name.strip("*") and fnmatchcase(PurePosixPath(path).name, name) for name in names)

    def matches_words(self, words: Words, is_plain: bool) -> bool:
        """Leave is read narrowly, word for word. A refusal is read widely: any other words may come between."""
        if self.decision == "allow":
            return is_plain and any(_exactly(_split(pattern), words, self.options) for pattern in self.command)
        return any(_loosely(_split(pattern), words, unknown=False) for pattern in self.command)

    def may_match_words(self, words: Words) -> bool:
        """For some value of the words that are unknown."""
        return None in words and any(_loosely(_split(pattern), words, unknown=True) for pattern in self.command)


class SandboxSettings(Table):
    tier: TierName = "auto"
    image: Annotated[str, Field(pattern=r"^(\w\S*)?$")] = ""
    memory_mib: Annotated[int, Field(ge=16)] = Field(default_factory=lambda: psutil.virtual_memory().total // 2**21)
    processes: Annotated[int, Field(ge=8, le=2**20)] = 1024
    read: Granted = ()
    write: Granted = ()
    ports: tuple[Annotated[int, Field(ge=1, le=65535, strict=True)], ...] = ()
    network: bool = False
    variables: Texts = ()


class Permissions(Table):
    format: Literal[1] = 1
    rule: tuple[Rule, ...] = ()
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)


def glob_pattern(glob: str) -> str:
    """Of one name in a path."""
    parts = re.findall(r"\*+|\[!?[^\]\\\[/!^][^\]\\\[/]*\]|.", glob, re.DOTALL)
    wild = {"*": "[^/]*", "?": "[^/]"}
    return "".join(wild.get(part[0]) or (_choice(part) if len(part) > 1 else re.escape(part)) for part in parts)


def _choice(brackets: str) -> str:
    negated, inner = brackets[1] == "!", brackets[1:-1].removeprefix("!")
    ranges = (f"{re.escape(min(r[0], r[-1]))}-{re.escape(max(r[0], r[-1]))}" for r in re.findall(".-.|.", inner))
    return f"[{'^/' * negated}{''.join(ranges)}]"


@functools.cache
def _paths(patterns: tuple[str, ...], top: str, home: str, any_case: bool) -> re.Pattern[str]:
    choices = []
    for pattern in patterns:
        if pattern.startswith("~/"):
            bases, pattern = [home], pattern[1:]
        else:
            bases, pattern = [top, *[""] * pattern.startswith("/")], pattern if "/" in pattern[:-1] else f"**/{pattern}"
        names = [name for name in pattern.split("/") if name not in ("", ".")]
        rest = "".join("(?:/[^/]+)*" if name == "**" else f"/{glob_pattern(name)}" for name in names)
        choices += [re.escape(base.rstrip("/")) + rest for base in bases]
    return re.compile(f"(?:{'|'.join(choices)})(?:/.*)?", re.DOTALL | (re.IGNORECASE if any_case else 0))


@functools.cache
def _split(pattern: str) -> tuple[str, ...]:
    return tuple(shlex.split(pattern))


def _exactly(pattern: tuple[str, ...], words: Words, options: tuple[str, ...] | None) -> bool:
    def closed(places: set[int]) -> set[int]:
        return places | {
            end for place in places for end in range(place, len(pattern) + 1) if _stars(pattern[place:end])
        }

    places = closed({0})
    for word in words:
        if word is None:
            return False
        is_free = options is None or not word.startswith("-") or any(fnmatchcase(word, known) for known in options)
        stay = {place for place in places if pattern[place : place + 1] == ("*",) and is_free}
        step = {p + 1 for p in places if p < len(pattern) and pattern[p] != "*" and fnmatchcase(word, pattern[p])}
        places = closed(stay | step)
    return len(pattern) in places


def _stars(part: tuple[str, ...]) -> bool:
    return set(part) <= {"*"}


def _loosely(pattern: tuple[str, ...], words: Words, *, unknown: bool) -> bool:
    program, *wanted = pattern
    is_wrapped = bool(words) and PurePosixPath(words[0] or "").name in WRAPPERS
    for index, word in enumerate(words if is_wrapped else words[:1]):
        if word is None and unknown:
            return True
        if fnmatchcase(PurePosixPath(word or "").name, PurePosixPath(program).name):
            return _among(wanted, [word or "" for word in words[index + 1 :]]) or (unknown and None in words[index:])
    return False


def _among(wanted: list[str], words: list[str]) -> bool:
    """Options count in any order, and one-letter ones however they are bundled. Other words keep their order."""
    letters, rest = {letter for word in words if BUNDLE.fullmatch(word) for letter in word}, iter(words)
    return all(
        set(part) <= letters
        if BUNDLE.fullmatch(part)
        else any(fnmatchcase(word, part) for word in (words if part.startswith("-") else rest))
        for part in wanted
        if part != "*"
    )
