"""From JSON Schema to GBNF.

The grammar holds types, constants, choices and an object's keys. Patterns, bounds and the like are left to
validation, which every call passes before it is used.
"""

import functools
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import referencing
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from inhouse.serving.chat import RUN_OF_LINES, Schema, Tool
from inhouse.serving.gbnf import Grammar, either, literal

MAX_TRACKED_KEYS = 6
BLANKS = r"[ \t\n]{0,12}"
STRING = r'"\"" ([^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""'
INTEGER = '"-"? ("0" | [1-9] [0-9]{0,30})'
SCALARS = {
    "string": STRING,
    "integer": INTEGER,
    "number": INTEGER + ' ("." [0-9]{1,30})? ([eE] ("+" | "-")? [0-9]{1,3})?',
    "boolean": '"true" | "false"',
    "null": '"null"',
}


class JsonRules:
    """Adds to `grammar` the rules for JSON values that fit `root` or a part of it."""

    def __init__(self, grammar: Grammar, root: Schema) -> None:
        self._grammar = grammar
        self._resolver = referencing.Registry().resolver_with_root(DRAFT202012.create_resource(root))
        self._names: dict[str, str] = {}
        self._blanks = grammar.rule(BLANKS)
        self._comma = f'"," {self._blanks}'

    def value(self, schema: Schema | bool) -> str:
        key = repr(schema)
        if key not in self._names:
            self._names[key] = self._grammar.reserve()  # Named first, since it may contain itself.
            self._grammar.define(self._names[key], either(map(self._branch, self.branches(schema))))
        return self._names[key]

    def branches(self, schema: Schema | bool, followed: Sequence[str] = ()) -> list[Schema]:
        """The alternatives that `schema` allows: each a constant, a schema of one type, or empty for any value."""
        if not isinstance(schema, Mapping) or schema.get("$ref") in followed:
            return [{}]
        if "$ref" in schema:
            try:
                return self.branches(self._resolver.lookup(schema["$ref"]).contents, [*followed, schema["$ref"]])
            except Unresolvable:
                return [{}]
        if options := [schema["const"]] if "const" in schema else schema.get("enum"):
            return [{"const": option} for option in options]
        if kinds := "string" if RUN_OF_LINES in schema else schema.get("type"):
            return [{**schema, "type": kind} for kind in ([kinds] if isinstance(kinds, str) else kinds)]
        parts = schema.get("anyOf") or schema.get("oneOf") or [True]
        return [branch for part in parts for branch in self.branches(part, followed)]

    def _branch(self, schema: Schema) -> str:
        kind = schema.get("type")
        if "const" in schema:
            return json_literal(schema["const"])
        if RUN_OF_LINES in schema:
            return self._run_of_lines(schema[RUN_OF_LINES])
        if kind == "array":
            return self._list("[", self._item(self.value("prefixItems" in schema or schema.get("items", True))), "]")
        if kind == "object":
            return self._object(schema)
        return self._grammar.rule(SCALARS[kind]) if kind in SCALARS else self._anything

    def _object(self, schema: Schema) -> str:
        properties = declared(schema)
        if not properties and schema.get("additionalProperties") is not False:
            return self._list("{", self._pair(self._grammar.rule(STRING), self._anything), "}")
        pairs = {key: self._pair(json_literal(key), self.value(part)) for key, part in properties.items()}
        if schema.get("additionalProperties") or schema.get("patternProperties"):
            other = self._pair(self._grammar.rule(STRING), self._anything)
            return self._list("{", either([*pairs.values(), other]), "}")
        inside = any_order(self._grammar, pairs, schema.get("required", ()), self._comma)
        return f'"{{" {self._blanks} {inside} "}}"'

    def _pair(self, key: str, value: str) -> str:
        return self._item(f'{key} {self._blanks} ":" {self._blanks} {value}')

    def _item(self, body: str) -> str:
        """Blanks go with what precedes them: a greedy lexer would take them as the promise of a comma."""
        return self._grammar.rule(f"{body} {self._blanks}")

    def _list(self, opener: str, item: str, closer: str) -> str:
        return f'"{opener}" {self._blanks} ({item} ({self._comma} {item})*)? "{closer}"'

    @functools.cached_property
    def _anything(self) -> str:
        name = self._grammar.reserve()
        pair = self._pair(self._grammar.rule(STRING), name)
        nested = [self._list("[", self._item(name), "]"), self._list("{", pair, "}")]
        self._grammar.define(name, either([*map(self._grammar.rule, SCALARS.values()), *nested]))
        return name

    def _run_of_lines(self, lines: Sequence[str]) -> str:
        def escaped(text: str) -> str:
            return literal(json.dumps(text, ensure_ascii=False)[1:-1])

        starts, rest = [], ""
        for line in reversed(lines):
            if line.strip():
                starts.append(f"{escaped(line.lstrip())} {rest}")
            rest = self._grammar.rule(f"({escaped(chr(10) + line)} {rest})?")
        return self._grammar.rule(rf'"\"" {either(starts)} "\""')


def compilable(tool: Tool) -> Tool:
    """The tool itself, or one that takes any object if its schema would spoil the grammar that all tools share."""
    try:
        JsonRules(Grammar(), tool.parameters).value({**tool.parameters, "type": "object"})
    except Exception as error:
        logging.getLogger(__name__).warning("The tool %r is decoded as any JSON object: %s", tool.name, error)
        return replace(tool, parameters={"type": "object"})
    return tool


def declared(schema: Schema) -> dict[str, Any]:
    """An object's keys and their schemas, including a key that is required but not described."""
    return {**dict.fromkeys(schema.get("required", ()), True), **schema.get("properties", {})}


def json_literal(value: object) -> str:
    return literal(json.dumps(value, ensure_ascii=False))


def any_order(grammar: Grammar, items: Mapping[str, str], required: Sequence[str], separator: str) -> str:
    """Each item at most once and the required ones surely, in any order, so that a model never has to drop one.

    That takes a rule per subset. Past a few keys any sequence is allowed, and presence is left to validation.
    """
    if not items:
        return ""
    if len(items) > MAX_TRACKED_KEYS:
        item = grammar.rule(either(items.values()))
        return f"({item} ({separator} {item})*)" + ("" if required else "?")

    @functools.cache
    def after(seen: frozenset[str]) -> str:
        options = [f"{rule} {after(seen | {key})}" for key, rule in items.items() if key not in seen]
        if not options:
            return ""
        return grammar.rule(f"({separator if seen else ''} {either(options)})" + "?" * seen.issuperset(required))

    return after(frozenset())
