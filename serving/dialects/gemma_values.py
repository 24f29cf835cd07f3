"""Gemma's notation for values: its grammar and its reader."""

import re
from typing import Any

from inhouse.serving.chat import Schema
from inhouse.serving.dialects.common.json_call import DECODER
from inhouse.serving.dialects.common.shapes import ObjectShape, argument_shapes, shape_of
from inhouse.serving.grammar.gbnf import Grammar, either, literal, text_without
from inhouse.serving.grammar.schema import MAX_DEPTH, JsonRules

QUOTE = '<|"|>'
KEY_ENDS = ":{}<,"
BARE_KEY = f"[^{KEY_ENDS}]+"
"""Matches a key that needs no quotes. It is both a regular expression and GBNF."""
KEY = re.compile(rf"({BARE_KEY}):|{re.escape(QUOTE)}(.*?){re.escape(QUOTE)}:", re.DOTALL)
NULL = '("null" | "None")'
"""The GBNF for null. It includes Python's spelling, which the template prints."""


class ValueRules:
    """Adds to a grammar the rules for values, in Gemma's notation, that fit a schema."""

    def __init__(self, rules: Grammar, root: Schema) -> None:
        self._rules = rules
        self._json = JsonRules(rules, root)
        self._names: dict[int, tuple[Schema, str]] = {}  # Holds the branch, so that its id stays its own.
        self._depth = 0
        self._string = rules.rule(f"{literal(QUOTE)} {text_without(QUOTE)} {literal(QUOTE)}")

    def arguments(self) -> str:
        return either(map(self._object, argument_shapes(self._json)))

    def _value(self, schema: object) -> str:
        return either(map(self._named, self._json.branches(schema)))

    def _named(self, branch: Schema) -> str:
        if not branch or self._depth > MAX_DEPTH:
            return self._rules.recursive("any of Gemma's values", self._anything)
        if id(branch) not in self._names:
            name = self._rules.reserve()  # Named first, since it may contain itself.
            self._names[id(branch)] = branch, name
            self._depth += 1
            self._rules.define(name, self._branch(branch))
            self._depth -= 1
        return self._names[id(branch)][1]

    def _branch(self, branch: Schema) -> str:
        match branch:
            case {"const": str(text)}:
                return literal(QUOTE + text + QUOTE)
            case {"const": None} | {"type": "null"}:
                return NULL
            case {"const": dict()} | {"type": "object"}:
                return self._object(shape_of(branch))
            case {"const": list()} | {"type": "array"}:
                items = True if "prefixItems" in branch else branch.get("items", True)
                return _list("[", self._value(items), "]")
            case {"type": "string"}:
                return self._string
        return self._json.value(branch)

    def _anything(self, name: str) -> str:
        pair = f'({BARE_KEY} | {self._string}) ":" {name}'
        scalars = self._json.value({"type": ["number", "boolean"]})
        return either([self._string, scalars, NULL, _list("[", name, "]"), _list("{", pair, "}")])

    def _object(self, shape: ObjectShape) -> str:
        def member(key: str, schema: object) -> str:
            return self._rules.rule(f'{key} ":" {self._value(schema)}')

        inside = shape.members(self._rules, member, KEY_ENDS, '","', _key)
        return f'"{{" {inside} "}}"'


def _key(key: str) -> str:
    return literal(key if re.fullmatch(BARE_KEY, key) else QUOTE + key + QUOTE)


def _list(opener: str, item: str, closer: str) -> str:
    return f'"{opener}" ({item} ("," {item})*)? "{closer}"'


def read_value(text: str, at: int) -> tuple[Any, int]:
    """Return the value that starts at `at`, and where it ends. Raise ValueError if it is malformed."""
    if text.startswith(QUOTE, at):
        end = text.index(QUOTE, at + len(QUOTE))
        return text[at + len(QUOTE) : end], end + len(QUOTE)
    if text.startswith("None", at):
        return None, at + len("None")
    if not text.startswith(("{", "["), at):
        return DECODER.raw_decode(text, at)
    is_object = text[at] == "{"
    closer = "}" if is_object else "]"
    at += 1
    items: list[tuple[str, Any]] = []
    while not text.startswith(closer, at):
        if items:
            if not text.startswith(",", at):
                raise ValueError(f"a value is followed by a comma or {closer}.")
            at += 1
        name = ""
        if is_object:
            name, at = _read_key(text, at)
        value, at = read_value(text, at)
        items.append((name, value))
    container = dict(items) if is_object else [value for _, value in items]
    return container, at + 1


def _read_key(text: str, at: int) -> tuple[str, int]:
    key = KEY.match(text, at)
    if not key:
        raise ValueError("a value in an object follows its key and a colon.")
    return key[1] or key[2], key.end()
