"""A call as one JSON object with `name` and `arguments`, which several dialects wrap."""

import json
from collections.abc import Sequence

from inhouse.serving.chat import Call, Tool
from inhouse.serving.grammar.gbnf import Grammar, either
from inhouse.serving.grammar.schema import WHITESPACE, JsonRules, json_literal

DECODER = json.JSONDecoder()


def call_rule(grammar: Grammar, tools: Sequence[Tool]) -> str:
    space = grammar.rule(WHITESPACE)
    rests = (
        rf'{json_literal(tool.name)} {space} "," {space} "\"arguments\"" {space} ":" {space} '
        + JsonRules(grammar, tool.parameters).arguments()
        for tool in tools
    )
    return grammar.rule(rf'"{{" {space} "\"name\"" {space} ":" {space} {either(rests)} {space} "}}"')


def read_tagged(text: str, opener: str, closer: str) -> list[object]:
    """Return the JSON value between each pair of tags. A tag inside a string is text."""
    values = []
    while text := text.strip():
        body = text.removeprefix(opener).lstrip()
        value, end = DECODER.raw_decode(body)
        rest = body[end:].lstrip()
        if not (text.startswith(opener) and rest.startswith(closer)):
            raise ValueError(f"a call stands between {opener} and {closer}.")
        values.append(value)
        text = rest.removeprefix(closer)
    return values


def as_call(value: object) -> Call:
    match value:
        case {"name": str(name), "arguments": dict(arguments)}:
            return Call(name, arguments)
    raise ValueError('a call is an object with "name" and "arguments".')
