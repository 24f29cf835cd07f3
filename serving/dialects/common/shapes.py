"""The keys that an object may have, for dialects that do not write it as JSON."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from inhouse.serving.chat import Schema
from inhouse.serving.grammar.gbnf import Grammar, either, literal, none_of
from inhouse.serving.grammar.schema import JsonRules, any_order, declared

LONGEST_KEY = 64
"""The length of the longest declared key that `_other_key` excludes. That takes a rule for each character."""


@dataclass(frozen=True)
class ObjectShape:
    properties: Mapping[str, object]
    required: Sequence[str]
    others: object
    """The schema of any key that is not among the properties."""

    def members(
        self,
        rules: Grammar,
        member: Callable[[str, object], str],
        key_ends: str,
        separator: str,
        spelled: Callable[[str], str] = literal,
    ) -> str:
        """Return the GBNF for the inside of the object.

        `member` joins the expression for a key to a value of its schema.
        """
        known = {key: member(spelled(key), part) for key, part in self.properties.items() if part is not False}
        other = "" if self.others is False else member(_other_key(rules, self.properties, key_ends), self.others)
        return any_order(rules, known, self.required, separator, other)


def shape_of(branch: Schema) -> ObjectShape:
    if "const" in branch:
        return ObjectShape(
            {key: {"const": value} for key, value in branch["const"].items()}, list(branch["const"]), False
        )
    others = bool(branch.get("patternProperties")) or branch.get("additionalProperties", True)
    described = branch.get("properties", {})
    return ObjectShape(
        {key: described.get(key, others) for key in declared(branch)}, branch.get("required", ()), others
    )


def argument_shapes(json_rules: JsonRules) -> list[ObjectShape]:
    """Return the alternatives for a tool's arguments."""
    return [shape_of(branch) for branch in json_rules.objects()] or [shape_of({})]


def _other_key(rules: Grammar, keys: Iterable[str], ends: str) -> str:
    """Return the GBNF for a key that has none of the characters `ends` and is none of `keys`.

    A declared key must not escape its own schema by passing as an undeclared one.
    """
    rest = rules.rule(f"{none_of(ends)}*")

    def after(tails: Sequence[str]) -> str:
        firsts = sorted({tail[0] for tail in tails if tail})
        branches = [f"{literal(char)} {after([t[1:] for t in tails if t[:1] == char])}" for char in firsts]
        options = either([f"{none_of(ends + ''.join(firsts))} {rest}", *branches])
        return rules.rule(options if "" in tails else f"{options}?")

    return after(["", *(key for key in keys if len(key) <= LONGEST_KEY and set(key).isdisjoint(ends))])
