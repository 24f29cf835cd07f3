"""The XML of Qwen3-Coder and of Qwen3.5 and later: a string argument stands raw, any other as JSON."""

import contextlib
import json
import re
from collections.abc import Sequence

from inhouse.serving.chat import Call, Schema, Tool
from inhouse.serving.gbnf import Grammar, either, literal, text_without
from inhouse.serving.schema import BLANKS, JsonRules, any_order, declared
from inhouse.serving.wire import for_template

OPENER = "<tool_call>"
END_VALUE, END_CALL = "\n</parameter>", "</function>\n</tool_call>"
HEAD = re.compile(r"<tool_call>\n<function=([^>\n]+)>\n")
PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n(.*?)\n</parameter>\n", re.DOTALL)
PYTHON_SPELLINGS = {"True": True, "False": False, "None": None}
"""The templates print these with Python's str, so the models have learnt them."""
TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "null": (type(None),),
}
present = for_template


def grammar(tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    rules = Grammar()
    functions = either(_function(rules, tool) for tool in tools)
    call = rules.rule(rf'{literal(OPENER)} "\n<function=" {functions} {literal(END_CALL[1:])}')
    return rules.text(f"{call} ({BLANKS} {call})* {BLANKS}" if parallel else call)


def _function(rules: Grammar, tool: Tool) -> str:
    """A tag's "<" goes with what precedes it: a greedy lexer would take it as the promise of a parameter."""
    json_rules = JsonRules(rules, tool.parameters)
    parameters = {}
    for key, schema in declared(tool.parameters).items():
        opening, closing = literal(f"parameter={key}>\n"), literal(END_VALUE + "\n<")
        parameters[key] = rules.rule(f"{opening} {_value(json_rules, schema)} {closing}")
    return rf'{literal(tool.name)} ">\n<" {any_order(rules, parameters, tool.parameters.get("required", ()), "")}'


def _value(json_rules: JsonRules, schema: Schema | bool) -> str:
    options = []
    for branch in json_rules.branches(schema):
        if not branch or branch.get("type") == "string":
            return text_without(END_VALUE)
        options.append(literal(branch["const"]) if isinstance(branch.get("const"), str) else json_rules.value(branch))
        options += [literal(spelling) for spelling, value in PYTHON_SPELLINGS.items() if _fits(value, branch)]
    return either(options)


def parse(text: str, tools: Sequence[Tool]) -> list[Call]:
    calls = []
    while text := text.strip():
        if not (head := HEAD.match(text)):
            raise ValueError("a call starts with <tool_call> and <function=NAME>.")
        root = next((tool.parameters for tool in tools if tool.name == head[1]), {})
        json_rules, schemas = JsonRules(Grammar(), root), declared(root)
        arguments, at = {}, head.end()
        while parameter := PARAMETER.match(text, at):
            key, value, at = parameter[1], parameter[2], parameter.end()
            arguments[key] = _read(value, json_rules.branches(schemas.get(key, True)))
        if not text.startswith(END_CALL, at):
            raise ValueError("a call ends with </function> and </tool_call>.")
        calls.append(Call(head[1], arguments))
        text = text[at + len(END_CALL) :]
    return calls


def _read(text: str, branches: Sequence[Schema]) -> object:
    """Only the schema can tell the number 1 from the string "1"."""
    with contextlib.suppress(ValueError, RecursionError):
        value = PYTHON_SPELLINGS[text] if text in PYTHON_SPELLINGS else json.loads(text)
        if not isinstance(value, str) and any(_fits(value, branch) for branch in branches):
            return value
    return text


def _fits(value: object, branch: Schema) -> bool:
    if "const" in branch:
        return json.dumps(value) == json.dumps(branch["const"])
    return not branch or type(value) in TYPES.get(branch["type"], ())
