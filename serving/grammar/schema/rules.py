"""From JSON Schema to GBNF.

The grammar allows every valid value, and as little else as is cheap to say. The rest is left to validation, which
every call passes before it is used.
"""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from inhouse.serving.chat import Schema
from inhouse.serving.grammar.gbnf import Grammar, either, literal
from inhouse.serving.grammar.schema.branches import ANY, Branch, Branches, any_of, at_index, at_key, at_rest, expanded
from inhouse.serving.grammar.schema.forks import CONTAINERS, Forks
from inhouse.serving.grammar.schema.keywords import is_number, names
from inhouse.serving.grammar.schema.numbers import NUMBER, constant_number, number_rule
from inhouse.serving.grammar.schema.patterns import FORMATS, string_matching
from inhouse.serving.grammar.schema.strings import (
    STRING,
    constant_string,
    string_except,
    string_of_length,
)

MAX_TRACKED_KEYS = 6
MAX_COUNT = 64
MAX_DEPTH = 40
MAX_SIZE = 20_000
MAX_SHARED_SIZE = 10 * MAX_SIZE
WHITESPACE = r'[ \t]{0,4} ("\n"{1,2} [ \t]{0,64})?'
WORDS = {"boolean": '"true" | "false"', "null": '"null"'}
ANY_OBJECT = Branch(type="object")
ANY_STRING = Branch(type="string")


class JsonRules:
    """Adds to `grammar` the rules for JSON values that fit `root` or a part of it.

    No schema makes it fail. Past its limits on depth and size, it allows any value.
    """

    def __init__(self, grammar: Grammar, root: Schema | bool) -> None:
        self._grammar = grammar
        self._root = root
        self._branches = Branches(root)
        self._forks = Forks(self._branches)
        self._names: dict[int, tuple[Branch, str]] = {}  # Holds the branch, so that its id stays its own.
        self._depth = 0
        self._size = 0
        self._whitespace = whitespace_rule(grammar)
        self._comma = f'"," {self._whitespace}'

    @property
    def exhausted(self) -> bool:
        return self._size > MAX_SIZE or self._grammar.size > MAX_SHARED_SIZE or self._branches.exhausted

    @property
    def faults(self) -> set[str]:
        return self._branches.faults

    def value(self, schema: object) -> str:
        """Return a rule for the values that fit `schema`, which is the root or a part of it."""
        return self._either(self._branches.of(schema) or [ANY])

    def arguments(self) -> str:
        """Return a rule for the objects that fit the root."""
        if self.exhausted:
            return self._grammar.rule(self._object(ANY_OBJECT))
        return self._either(self.objects() or [ANY_OBJECT])

    def objects(self) -> list[Branch]:
        """Return the root's alternatives that are objects."""
        return self._branches.of(self._branches.both(ANY_OBJECT, self._root))

    def branches(self, schema: object) -> list[Schema]:
        """Return the alternatives that `schema` allows.

        Each is a constant, a schema of one type, or empty for any value.
        """
        return [*self._forks.limited(self._branches.of(schema) or [ANY])]

    def _either(self, branches: Sequence[Branch]) -> str:
        self._size += len(branches) // 4
        if self.exhausted:
            return self._anything
        options = list(dict.fromkeys(map(self._named, self._forks.limited(branches))))
        return options[0] if len(options) == 1 else self._grammar.rule(either(options))

    def _named(self, branch: Branch) -> str:
        if id(branch) in self._names:
            return self._names[id(branch)][1]
        if not branch or self._depth > MAX_DEPTH or self.exhausted:
            return self._anything
        size = self._grammar.size
        total = self._size
        container = expanded(branch)
        if container.get("type") not in CONTAINERS:
            name = self._scalar(branch)
            self._names[id(branch)] = branch, name
        else:
            name = self._grammar.reserve()  # Named first, since it may contain itself.
            self._names[id(branch)] = branch, name
            self._depth += 1
            self._grammar.define(name, (self._object if container["type"] == "object" else self._array)(container))
            self._depth -= 1
        self._size = max(self._size, total + self._grammar.size - size)
        return name

    def _scalar(self, branch: Schema) -> str:
        grammar = self._grammar
        match branch:
            case {"const": str(text)}:
                return grammar.rule(constant_string(text))
            case {"const": value}:
                return grammar.rule(constant_number(value) if is_number(value) else json_literal(value))
            case {"type": "integer" | "number"}:
                return number_rule(grammar, branch)
            case {"type": "string"}:
                return (
                    string_matching(grammar, branch.get("pattern", ""))
                    or string_matching(grammar, FORMATS.get(branch.get("format", ""), ""))
                    or string_of_length(grammar, *_counts(branch, "Length"))
                )
        return grammar.rule(WORDS[branch["type"]])

    def _array(self, branch: Schema) -> str:
        first = branch.get("prefixItems", ())
        parts = [*first[:MAX_COUNT], True if len(first) > MAX_COUNT else at_index(branch, len(first))]
        items = [self._item(self.value(part)) if self._branches.of(part) else "" for part in parts]
        return self._list("[", items, *_counts(branch, "Items"), "]")

    def _object(self, branch: Schema) -> str:
        parts = {key: at_key(branch, key) for key in declared(branch)}
        cost = sum(map(len, parts))
        if self._size + cost > MAX_SIZE:
            self._size += cost
            return self._anything
        pairs = {key: self._pair(self._grammar.rule(constant_string(key)), part) for key, part in parts.items()}
        pairs = {key: pair for key, pair in pairs.items() if pair}
        other = self._other_pair(branch, list(parts))
        if not pairs:
            return self._list("{", [other], *_counts(branch, "Properties"), "}")
        inside = any_order(self._grammar, pairs, branch.get("required", ()), self._comma, other)
        return f'"{{" {self._whitespace} {inside} "}}"'

    def _other_pair(self, branch: Schema, keys: Sequence[str]) -> str:
        """Return a rule for a pair whose key is not declared, or "" if there can be no such pair."""
        value = any_of(at_rest(branch))
        patterns = branch.get("patternProperties", {})
        if not self._branches.of(value):
            return ""
        # A declared key may match a pattern too, and two readings of a container would multiply within it.
        forks = bool(keys) and any(one.get("type") in CONTAINERS for one in self._branches.of(value))
        if branch.get("additionalProperties") is False and len(patterns) <= MAX_COUNT and not forks:
            matching = [string_matching(self._grammar, pattern) or "" for pattern in patterns]
            if all(matching):
                return self._pair(self._grammar.rule(either(matching)), value)
        if not keys:
            named = self._branches.of(self._branches.both(ANY_STRING, branch.get("propertyNames")))
            if named:
                return self._pair(self._either(named), value)
        return self._pair(string_except(self._grammar, keys), value)

    def _pair(self, key: str, schema: object) -> str:
        return self._joined(key, self.value(schema)) if self._branches.of(schema) else ""

    def _joined(self, key: str, value: str) -> str:
        return self._item(f'{key} {self._whitespace} ":" {self._whitespace} {value}')

    def _item(self, body: str) -> str:
        """Return a rule for `body` and the whitespace after it.

        On its own, a greedy lexer would take that as the start of a comma.
        """
        return self._grammar.rule(f"{body} {self._whitespace}")

    def _list(self, opener: str, items: Sequence[str], least: int, most: int | None, closer: str) -> str:
        """Return the GBNF for a list of `items`, of which the last repeats.

        An empty item ends the list before its place.
        """
        if "" in items:
            most = min(items.index(""), len(items) if most is None else most)
        most = None if most is None or most > MAX_COUNT else most
        least = min(least, MAX_COUNT if most is None else most)
        singles = (items[:-1] or items)[:most]
        inside = ""
        left = None if most is None else most - len(singles)
        if left != 0:
            inside = self._grammar.repeat(f"{self._comma} {items[-1]}", max(least - len(singles), 0), left)
        for index, item in reversed(list(enumerate(singles))):
            body = f"({self._comma if index else ''} {item} {inside})"
            inside = self._grammar.rule(f"{body}?" if index >= least else body)
        return f'"{opener}" {self._whitespace} {inside} "{closer}"'

    @functools.cached_property
    def _anything(self) -> str:
        def body(name: str) -> str:
            pair = self._joined(self._grammar.rule(STRING), name)
            nested = [self._list("[", [self._item(name)], 0, None, "]"), self._list("{", [pair], 0, None, "}")]
            return either([*map(self._grammar.rule, (STRING, NUMBER, *WORDS.values())), *nested])

        return self._grammar.recursive("any JSON value", body)


def _counts(branch: Schema, noun: str) -> tuple[int, int | None]:
    most = branch.get("max" + noun)
    return int(branch.get("min" + noun, 0)), None if most is None else int(most)


def declared(schema: Schema) -> dict[str, Any]:
    """Return an object's keys and their schemas, including a key that is required but not described."""
    properties = schema.get("properties")
    return {
        **dict.fromkeys(names(schema.get("required")), True),
        **(properties if isinstance(properties, Mapping) else {}),
    }


def whitespace_rule(grammar: Grammar) -> str:
    """Return a rule for whitespace that keeps apart the tokens around it.

    Left to fuse them, a greedy lexer follows one alternative of a union and forgets the others.
    """
    return grammar.unfused(WHITESPACE, rare="\t \t ")


def json_literal(value: object) -> str:
    return literal(json.dumps(value, ensure_ascii=False))


def any_order(
    grammar: Grammar, items: Mapping[str, str], required: Sequence[str], separator: str, other: str = ""
) -> str:
    """Return a rule for the `items` in any order, each at most once and the required ones for certain.

    Any order is allowed so that a model never has to drop an item.

    That takes a rule per subset. Past a few keys only the first required ones are tracked, and the rest may come any
    number of times, as `other` always may.
    """
    needed = [key for key in dict.fromkeys(names(required)) if key in items]
    tracked = list(items) if len(items) <= MAX_TRACKED_KEYS else needed[:MAX_TRACKED_KEYS]
    loose = [rule for key, rule in items.items() if key not in tracked]
    if other:
        loose.append(other)
    free = grammar.rule(either(loose)) if loose else ""

    def following(seen: frozenset[str], lead: str, *more: str) -> str:
        options = [*(f"{items[key]} {after(seen | {key})}" for key in tracked if key not in seen), *more]
        if not options:
            return ""
        body = f"({lead} {either(options)})"
        return f"{body}?" if seen.issuperset(needed[:MAX_TRACKED_KEYS]) else body

    @functools.cache
    def after(seen: frozenset[str]) -> str:
        body = (f"({separator} {free})* " if free else "") + following(seen, separator)
        return grammar.rule(body) if body else ""

    body = following(frozenset(), "", *([f"{free} {after(frozenset())}"] if free else []))
    return grammar.rule(body) if body else ""
