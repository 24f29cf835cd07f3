"""Arguments between tags, as Qwen's XML and GLM write them: a string stands raw, any other value as JSON."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from inhouse.serving.chat import Schema
from inhouse.serving.dialects.common.shapes import ObjectShape, argument_shapes
from inhouse.serving.dialects.derived.patterns import as_gbnf, as_regex
from inhouse.serving.grammar.gbnf import Grammar, either, literal, text_without
from inhouse.serving.grammar.schema import WHITESPACE, JsonRules, whitespace_rule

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
class TaggedArguments:
    """The texts around each argument. Whitespace next to a value is exact, and between arguments it is free."""

    start: str
    """What stands before a key."""
    after_key: tuple[str, ...]
    """What stands between a key and a string, and then what stands before other values, if that differs."""
    end: str
    """What stands after a value."""

    def rule(self, rules: Grammar, schema: Schema) -> str:
        json_rules = JsonRules(rules, schema)
        gap = whitespace_rule(rules)
        space = rules.rule(WHITESPACE)
        after_key = either(f"{as_gbnf(text.rstrip(), space)} {literal(_end_space(text))}" for text in self.after_key)

        def member(key: str, schema: object) -> str:
            # One rule up to the value, or a greedy lexer would follow another key that begins alike.
            head = rules.rule(f"{as_gbnf(self.start, space)} {key} {after_key}")
            value = rules.rule(f"{_value(rules, json_rules, schema, self.end)} {literal(self.end)}")
            return rules.rule(f"{head} {value} {gap}")

        key_ends = self.after_key[0][0] + "\n"
        options = [shape.members(rules, member, key_ends, "") for shape in argument_shapes(json_rules)]
        if not any(options):
            return ""
        arguments = either(filter(None, options))
        return f"{arguments}?" if "" in options else arguments

    def read(self, text: str, at: int, schema: Schema) -> tuple[Mapping[str, object], int]:
        """Read the arguments, and convert them by the alternative of the schema that fits best.

        In most forms only the schema can tell the number 1 from the string "1".
        """
        after_key = "|".join(as_regex(text.rstrip()) + _end_space(text) for text in self.after_key)
        argument = re.compile(
            rf"\s*{as_regex(self.start)}(?P<key>[^\n]*?)(?P<label>{after_key})(?P<value>.*?){re.escape(self.end)}\s*",
            re.DOTALL,
        )
        raw = {}
        strings = set()
        while found := argument.match(text, at):
            raw[found["key"]] = found["value"]
            if len(self.after_key) > 1 and found["label"] == self.after_key[0]:
                strings.add(found["key"])
            at = found.end()
        json_rules = JsonRules(Grammar(), schema)
        readings = (_reading(raw, strings, shape, json_rules) for shape in argument_shapes(json_rules))
        return min(readings, key=lambda reading: reading[0])[1], at


def _end_space(text: str) -> str:
    return text.removeprefix(text.rstrip())


def _value(rules: Grammar, json_rules: JsonRules, schema: object, end_value: str) -> str:
    options = []
    for branch in json_rules.branches(schema):
        if not branch or branch.get("type") == "string":
            return rules.rule(text_without(end_value))
        options.append(literal(branch["const"]) if isinstance(branch.get("const"), str) else json_rules.value(branch))
        options += [literal(spelling) for spelling, value in PYTHON_SPELLINGS.items() if _fits(value, branch)]
    return either(options)


def _reading(
    raw: Mapping[str, str], strings: set[str], shape: ObjectShape, json_rules: JsonRules
) -> tuple[int, dict[str, object]]:
    """Return how many keys are missing or do not fit `shape`, and the arguments as converted by it.

    `strings` has the keys whose values the model has labelled as strings.
    """
    misfits = sum(key not in raw for key in shape.required)
    arguments: dict[str, object] = {}
    for key, text in raw.items():
        schema = shape.properties.get(key, shape.others)
        branches = json_rules.branches(schema)
        is_string = key in strings and any(_fits(text, branch) for branch in branches)
        value = text if is_string else _read(text, branches)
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
