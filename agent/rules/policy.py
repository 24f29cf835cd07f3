"""The rules of all levels together, and which of them decides an act."""

import enum
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from inhouse.agent.rules.globs import name_regex
from inhouse.agent.rules.network import Logins, Mirrors
from inhouse.agent.rules.prefixes import has_risky_option
from inhouse.agent.rules.rule import STRICTNESS, Act, Decision, Permissions, Rule, SandboxSettings

LIMITS = ("memory_mib", "processes")
DOUBT = "Its words or options are not all known, so the rule may apply."


class Level(enum.IntEnum):
    DEFAULT = 0
    PROJECT = 1
    USER = 2
    ORGANISATION = 3


@dataclass(frozen=True)
class Source:
    """A source is one file of rules, with the level at which it counts."""

    level: Level
    name: str
    permissions: Permissions
    top: Path
    """Its relative paths start from this folder."""
    trusted: bool = True
    only_tightens: bool = False
    """If set, its rules loosen nothing, and give way only to a higher level's rule for a path or a command."""
    warnings: tuple[str, ...] = ()
    """The user should be told these things about it."""
    only_answers: bool = False
    """If set, a rule of it that allows only stands for the user's yes to a question, as `Policy.answers` says."""


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    source: Source | None = None
    """This is None where no rule applies."""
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
        """Explain the verdict, and say which rule gave it."""
        title = self.rule.title(self.number) if self.rule else ""
        named = f"({title} of {self.source.name})" if self.source else ""
        reason = self.rule.reason if self.rule else ""
        return " ".join(filter(None, (reason, self.note, named))) or "No rule restricts it."


def strictest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: (STRICTNESS[verdict.decision], verdict.level))


@dataclass(frozen=True)
class Policy:
    sources: tuple[Source, ...]
    """A later source beats an earlier one, as a later rule does within a source."""
    home: Path = field(default_factory=Path.home)
    find_inner: Callable[[], Mapping[str, "Policy"]] = field(default=dict, compare=False)
    """This gives `inner`. That takes a walk through the workspace, so it is put off until it is needed."""
    mirrors: Mirrors = field(default_factory=Mirrors)
    """These and their logins are settings of the user or the organisation, which no project has a say in."""
    mirror_logins: Logins = field(default_factory=dict, compare=False)

    @functools.cached_property
    def inner(self) -> Mapping[str, "Policy"]:
        """Return the rules that a run would have in each checkout or project inside the workspace."""
        return self.find_inner()

    @functools.cached_property
    def inner_sources(self) -> list[Source]:
        """Return the files that only the projects inside the workspace have."""
        own = {source.name for source in self.sources}
        found = {source.name: source for policy in self.inner.values() for source in policy.sources}
        return [source for name, source in found.items() if name not in own]

    def decide(self, act: Act) -> Verdict:
        """Return the verdict of all the rules."""
        verdict = self._tightened(self._by_level(act), act, whole_tools=True)
        if act.outside:
            inside = self.decide(replace(act, outside=False))
            if inside.decision == "deny" or (inside.decision == "ask" and inside.level > Level.DEFAULT):
                verdict = strictest([verdict, inside])
        if verdict.decision == "ask":
            for source, number, rule in self._rules():
                if source.only_answers and self.answers(rule, act):
                    return Verdict("allow", source, number)
        return verdict

    def answers(self, allowed: Rule, act: Act) -> bool:
        """Say whether a rule with prefixes that the user has allowed spares them the question about a command.

        It does not if the organisation asks, or a rule that is about more than the prefix, such as one of its options.
        """
        words = act.words
        if not words or allowed.decision != "allow" or allowed.outside != act.outside:
            return False
        if not allowed.matches_words(words, act.is_plain) or has_risky_option(words):
            return False
        for policy in (self, *self._inner_around(act)):
            for source, _, rule in policy._rules():
                if rule.decision == "allow" or not rule.matches_tool(act.tool) or (rule.outside and not act.outside):
                    continue
                is_binding = source.level == Level.ORGANISATION or allowed.is_wider_than(rule, words)
                if is_binding and (self._matches(rule, source, act) or rule.may_match_words(words)):
                    return False
        return True

    def specific(self, act: Act) -> Verdict:
        """Return the verdict of the rules that name a path or a command."""
        return self._tightened(self._last(act, specific=True), act, whole_tools=False)

    def _by_level(self, act: Act) -> Verdict:
        """Combine the rules for whole tools with the specific ones.

        A rule for a whole tool can tighten what a lower level says of a path or command, but never loosen it.
        """
        specific = self._last(act, specific=True)
        general = self._last(act, specific=False)
        is_decisive = specific.level >= general.level and not specific.note  # A mere doubt loosens nothing.
        return specific if is_decisive else strictest([specific, general])

    def _tightened(self, verdict: Verdict, act: Act, *, whole_tools: bool) -> Verdict:
        """Return the verdict, or a stricter one from a source that only tightens or from a project further in."""
        found = [verdict]
        is_decisive = bool(verdict.rule and verdict.rule.is_specific and not verdict.note)
        for source, number, rule in self._rules_for(act, only_tightening=True):
            if is_decisive and verdict.level > source.level:
                continue
            if (whole_tools or rule.is_specific) and self._matches(rule, source, act):
                found.append(Verdict(rule.decision, source, number))
            elif rule.may_match_words(act.words or ()):
                found.append(Verdict("ask", source, number, DOUBT))
        for policy in self._inner_around(act):
            there = policy.decide(act) if whole_tools else policy.specific(act)
            if there.decision != "allow" and not self._was_considered(there, act):
                found.append(there)
        return strictest(found)

    def _inner_around(self, act: Act) -> list["Policy"]:
        """Return the policies of the inner projects that the act's paths lie in."""
        places = [act.path] if act.path else act.places
        if not (places and self.inner):
            return []
        folders = {str(folder) for path in map(PurePosixPath, places) for folder in (path, *path.parents)}
        return [self.inner[folder] for folder in sorted(folders) if folder in self.inner]

    def _was_considered(self, verdict: Verdict, act: Act) -> bool:
        """Say whether an inner policy's deciding rule matches here too, where another rule may have beaten it."""
        name = verdict.source.name if verdict.source else None
        rules = ((source, rule) for source, number, rule in self._rules() if number == verdict.number)
        return any(source.name == name and self._matches(rule, source, act) for source, rule in rules)

    def _last(self, act: Act, *, specific: bool) -> Verdict:
        """Return the verdict of the last matching rule, among the specific rules or among those for a whole tool."""
        verdict = Verdict("allow")
        doubt = None
        for source, number, rule in self._rules_for(act, only_tightening=False):
            if rule.is_specific != specific or not (source.trusted or self._tightens(rule, source, act)):
                continue
            if self._matches(rule, source, act):
                is_secret = act.path and verdict.level == Level.DEFAULT < source.level and verdict.decision == "deny"
                if not is_secret or rule.decision == "deny" or rule.names(act.path or ""):
                    verdict = Verdict(rule.decision, source, number)
                    doubt = None
            elif rule.decision != "allow" and source.level > Level.DEFAULT and rule.may_match_words(act.words or ()):
                doubt = Verdict("ask", source, number, DOUBT)
        return strictest([verdict, doubt]) if doubt else verdict

    def _tightens(self, rule: Rule, source: Source, act: Act) -> bool:
        """Say whether a rule is stricter than what comes before its source. An untrusted source needs that."""
        if rule.decision != "ask":
            return rule.decision == "deny"
        return self._before[source.name].decide(act).decision == "allow"

    @functools.cached_property
    def _before(self) -> dict[str, "Policy"]:
        """Return, for each source's name, the policy of the sources before it."""
        return {source.name: Policy(self.sources[:index], self.home) for index, source in enumerate(self.sources)}

    def _matches(self, rule: Rule, source: Source, act: Act) -> bool:
        return rule.matches(act, str(source.top), str(self.home))

    def _rules_for(self, act: Act, *, only_tightening: bool) -> Iterator[tuple[Source, int, Rule]]:
        """Yield the rules for the act's tool and its side of the sandbox, from one of the two kinds of source."""
        for source in self.sources:
            if source.only_tightens == only_tightening:
                for number, rule in enumerate(source.permissions.rule, 1):
                    is_answer = source.only_answers and rule.decision == "allow"
                    if rule.outside == act.outside and rule.matches_tool(act.tool) and not is_answer:
                        yield source, number, rule

    def _rules(self) -> Iterator[tuple[Source, int, Rule]]:
        for source in self.sources:
            for number, rule in enumerate(source.permissions.rule, 1):
                yield source, number, rule

    @functools.cached_property
    def suspect_names(self) -> re.Pattern[str]:
        """Return an expression that one of a path's names must match for any rule to restrict the path.

        It spares judging all the other paths.
        """
        rules = (rule for source in (*self.sources, *self.inner_sources) for rule in source.permissions.rule)
        patterns = (pattern for rule in rules if rule.decision != "allow" for pattern in rule.path)
        names = set[str]()
        for pattern in patterns:
            parts = [part for part in PurePosixPath(pattern).parts if part not in ("**", "/", "~")]
            names.add(parts[-1] if parts else "*")
        return name_regex(names)

    @functools.cached_property
    def sandbox(self) -> SandboxSettings:
        """Merge the sandbox settings of all sources.

        Lists add up, but the organisation's stand alone. An untrusted project can only lower a limit.
        """
        merged = SandboxSettings()
        for source in self.sources:
            given = source.permissions.sandbox
            keys = given.model_fields_set if source.trusted else self._lowered(given)
            for key in keys:
                value = getattr(given, key)
                if isinstance(value, tuple) and source.level < Level.ORGANISATION:
                    value = getattr(merged, key) + value
                merged = merged.model_copy(update={key: value})
        return merged

    def _lowered(self, given: SandboxSettings) -> set[str]:
        """Return the keys of the limits that are set below their defaults."""
        usual = SandboxSettings()
        return {key for key in given.model_fields_set & {*LIMITS} if getattr(given, key) < getattr(usual, key)}

    @property
    def ignored(self) -> list[str]:
        """Return the names of the untrusted files that ask for more than they get."""
        return [source.name for source in self.sources if not source.trusted and self._loosens(source.permissions)]

    def _loosens(self, permissions: Permissions) -> bool:
        """Say whether a file allows anything, or does more to the sandbox than lower its limits."""
        allows = any(rule.decision == "allow" for rule in permissions.rule)
        return allows or bool(permissions.sandbox.model_fields_set - self._lowered(permissions.sandbox))

    @property
    def warnings(self) -> list[str]:
        """Return what the user should be told about the rules, such as each that is not understood."""
        return [warning for source in (*self.sources, *self.inner_sources) for warning in source.warnings]

    def with_defaults(self, more: Source) -> "Policy":
        """Return the policy with more built-in rules, which follow the first source."""
        return replace(self, sources=(self.sources[0], more, *self.sources[1:]))
