"""The rules of all levels together, and which of them decides an act."""

import enum
import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from inhouse.agent.permissions.rules import STRICTNESS, Act, Decision, Permissions, Rule, SandboxSettings, glob_pattern

LIMITS = ("memory_mib", "processes")


class Level(enum.IntEnum):
    DEFAULT = 0
    PROJECT = 1
    USER = 2
    ORGANISATION = 3


@dataclass(frozen=True)
class Source:
    level: Level
    name: str
    permissions: Permissions
    top: Path
    """What its relative paths start from."""
    trusted: bool = True


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    source: Source | None = None
    """None where no rule applies."""
    number: int = 0
    note: str = ""

    @property
    def rule(self) -> Rule | None:
        return self.source.permissions.rule[self.number - 1] if self.source else None

    @property
    def level(self) -> int:
        return self.source.level if self.source else -1

    @property
    def why(self) -> str:
        named = f"(rule {self.number} of {self.source.name})" if self.source else ""
        reason = self.rule.reason if self.rule else ""
        return " ".join(filter(None, (reason, self.note, named))) or "No rule restricts it."


def strictest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: (STRICTNESS[verdict.decision], verdict.level))


@dataclass(frozen=True)
class Policy:
    sources: tuple[Source, ...]
    """A later one beats an earlier one, as a later rule does within one."""
    home: Path = field(default_factory=Path.home)

    def decide(self, act: Act) -> Verdict:
        """A rule for a whole tool can tighten what a lower level says of a path or command, but never loosen it."""
        specific, general = self.specific(act), self._last(act, specific=False)
        is_decisive = specific.level >= general.level and not specific.note  # A mere doubt loosens nothing.
        verdict = specific if is_decisive else strictest([specific, general])
        if act.outside:
            inside = self.decide(replace(act, outside=False))
            if inside.decision == "deny" or (inside.decision == "ask" and inside.level > Level.DEFAULT):
                return strictest([verdict, inside])
        return verdict

    def specific(self, act: Act) -> Verdict:
        """By the rules that name a path or a command."""
        return self._last(act, specific=True)

    def _last(self, act: Act, *, specific: bool) -> Verdict:
        verdict, doubt = Verdict("allow"), None
        for source, number, rule in self._rules():
            if bool(rule.path or rule.command) != specific or rule.outside != act.outside:
                continue
            if not rule.matches_tool(act.tool) or not (source.trusted or self._tightens(rule, source, act)):
                continue
            if self._matches(rule, source, act):
                is_secret = act.path and verdict.level == Level.DEFAULT < source.level and verdict.decision == "deny"
                if not is_secret or rule.decision == "deny" or rule.names(act.path or ""):
                    verdict, doubt = Verdict(rule.decision, source, number), None
            elif rule.decision != "allow" and source.level > Level.DEFAULT and rule.may_match_words(act.words or ()):
                doubt = Verdict("ask", source, number, "Its words are not all known, so the rule may apply.")
        return strictest([verdict, doubt]) if doubt else verdict

    def _tightens(self, rule: Rule, source: Source, act: Act) -> bool:
        """An untrusted source loosens nothing that comes before it."""
        if rule.decision != "ask":
            return rule.decision == "deny"
        return self._before[source.name].decide(act).decision == "allow"

    @functools.cached_property
    def _before(self) -> dict[str, "Policy"]:
        return {source.name: Policy(self.sources[:index], self.home) for index, source in enumerate(self.sources)}

    def _matches(self, rule: Rule, source: Source, act: Act) -> bool:
        if rule.path:
            return act.path is not None and rule.matches_path(act.path, str(source.top), str(self.home))
        return not rule.command or (act.words is not None and rule.matches_words(act.words, act.is_plain))

    def _rules(self) -> Iterator[tuple[Source, int, Rule]]:
        for source in self.sources:
            for number, rule in enumerate(source.permissions.rule, 1):
                yield source, number, rule

    @functools.cached_property
    def suspect_names(self) -> re.Pattern[str]:
        """A path is restricted only if one of its names matches this, which spares judging the rest."""
        patterns = (pattern for _, _, rule in self._rules() if rule.decision != "allow" for pattern in rule.path)
        names = (
            [part for part in PurePosixPath(pattern).parts if part not in ("**", "/", "~")] for pattern in patterns
        )
        choices = {glob_pattern(parts[-1]) if parts else ".*" for parts in names}
        return re.compile("|".join(sorted(choices)), re.IGNORECASE | re.DOTALL)

    @functools.cached_property
    def sandbox(self) -> SandboxSettings:
        """Lists add up, but the organisation's stand alone. An untrusted project can only lower a limit."""
        merged = SandboxSettings()
        for source in self.sources:
            given = source.permissions.sandbox
            for key in given.model_fields_set if source.trusted else self._lowered(given):
                value = getattr(given, key)
                adds = isinstance(value, tuple) and source.level < Level.ORGANISATION
                merged = merged.model_copy(update={key: getattr(merged, key) + value if adds else value})
        return merged

    def _lowered(self, given: SandboxSettings) -> set[str]:
        usual = SandboxSettings()
        return {key for key in given.model_fields_set & {*LIMITS} if getattr(given, key) < getattr(usual, key)}

    @property
    def ignored(self) -> list[str]:
        """The untrusted files that ask for more than they get."""
        return [
            source.name
            for source in self.sources
            if not source.trusted
            and (
                any(rule.decision == "allow" for rule in source.permissions.rule)
                or source.permissions.sandbox.model_fields_set - self._lowered(source.permissions.sandbox)
            )
        ]

    def with_defaults(self, more: Source) -> "Policy":
        return Policy((self.sources[0], more, *self.sources[1:]), self.home)
