"""Arguments between tags, as Qwen's XML and GLM write them: a string stands raw, any other value as JSON."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from inhouse.serving.chat import Call, Schema, Tool
from inhouse.serving.dialects.common.shapes import ObjectShape, argument_shapes
from inhouse.serving.grammar.gbnf import Grammar, either, literal, text_without
from inhouse.serving.grammar.schema import JsonRules

PYTHON_SPELLINGS = {"True": True, "False": False, "None": None}
"""Python's spellings of JSON's constants. Some templates print these, so the models have learnt them."""
TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "null": (type(None),),
}


@dataclass(frozen=True)
class Tags:
    """What stands around an argument. A tag's "<" goes with what precedes it, for the sake of a greedy lexer."""

    before_key: str
    after_key: tuple[str, ...]
    end_value: str
    next_tag: tuple[str, ...]
    not_in_key: str


def arguments_rule(rules: Grammar, tool: Tool, tags: Tags) -> str:
    """Return the GBNF for a tool's arguments, from the "<" of their first tag to the "<" of the tag after them."""
    json_rules = JsonRules(rules, tool.parameters)
    next_tag = either(map(literal, tags.next_tag))

    def member(key: str, schema: object) -> str:
        # One rule up to the value, or a greedy lexer would follow another key that begins alike.
        head = rules.rule(f"{literal(tags.before_key)} {key} {either(map(literal, tags.after_key))}")
        value = _value(rules, json_rules, schema, tags.end_value)
        return rules.rule(f"{head} {value} {literal(tags.end_value)} {next_tag}")

    options = [shape.members(rules, member, tags.not_in_key, "") for shape in argument_shapes(json_rules)]
    if not any(options):
        return next_tag
    arguments = either(filter(None, options))
    return f"{next_tag} {arguments}?" if "" in options else f"{next_tag} {arguments}"


def _value(rules: Grammar, json_rules: JsonRules, schema: object, end_value: str) -> str:
    options = []
    for branch in json_rules.branches(schema):
        if not branch or branch.get("type") == "string":
            return rules.rule(text_without(end_value))
        options.append(literal(branch["const"]) if isinstance(branch.get("const"), str) else json_rules.value(branch))
        options += [literal(spelling) for spelling, value in PYTHON_SPELLINGS.items() if _fits(value, branch)]
    return either(options)


@dataclass(frozen=True)
class CallReader:
    """Parses calls that each consist of a head with the tool's name, any number of arguments, and an end."""

    head: re.Pattern[str]
    argument: re.Pattern[str]
    """Matches one argument, with its key and its raw value as groups."""
    end: str
    bad_head: str
    """What to tell the model if a call starts wrongly."""
    bad_end: str

    def parse(self, text: str, tools: Sequence[Tool]) -> list[Call]:
        found = []
        while text := text.strip():
            head = self.head.match(text)
            if not head:
                raise ValueError(self.bad_head)
            raw = {}
            at = head.end()
            while argument := self.argument.match(text, at):
                raw[argument[1]] = argument[2]
                at = argument.end()
            if not text.startswith(self.end, at):
                raise ValueError(self.bad_end)
            found.append(_typed_call(head[1], raw, tools))
            text = text[at + len(self.end) :]
        return found


def _typed_call(name: str, raw: Mapping[str, str], tools: Sequence[Tool]) -> Call:
    """Return a call whose raw arguments are converted by the alternative of the tool's schema that fits best.

    Only the schema can tell the number 1 from the string "1".
    """
    json_rules = JsonRules(Grammar(), next((tool.parameters for tool in tools if tool.name == name), {}))
    readings = (_reading(raw, shape, json_rules) for shape in argument_shapes(json_rules))
    return Call(name, min(readings, key=lambda reading: reading[0])[1])


def _reading(raw: Mapping[str, str], shape: ObjectShape, json_rules: JsonRules) -> tuple[int, dict[str, object]]:
    """Return how many keys are missing or do not fit `shape`, and the arguments as converted by it."""
    misfits = sum(key not in raw for key in shape.required)
    arguments: dict[str, object] = {}
    for key, text in raw.items():
        schema = shape.properties.get(key, shape.others)
        branches = json_rules.branches(schema)
        value = _read(text, branches)
        arguments[key] = value
        if schema is False or not any(_fits(value, branch) for branch in branches):
            misfits += 1
    return misfits, arguments


def _read(text: str, branches: Sequence[Schema]) -> object:
    with contextlib.suppress(ValueError, RecursionError):
        value = PYTHON_SPELLINGS[text] if text in PYTHON_SPELLINGS else json.loads(text)
        json.dumps(value, allow_nan=False)  # "NaN" and "1e999" are words: JSON could not carry them on as numbers.
        if not isinstance(value, str) and any(_fits(value, branch) for branch in branches):
            return value
    return text


def _fits(value: object, branch: Schema) -> bool:
    if "const" in branch:
        return bool(value == branch["const"]) and isinstance(value, bool) == isinstance(branch["const"], bool)
    kind = branch.get("type")
    if kind == "integer" and isinstance(value, float):
        return value.is_integer()
    return kind is None or type(value) in TYPES.get(str(kind), (str,))
