"""The XML of Qwen3-Coder and of Qwen3.5 and later: a string argument stands raw, any other as JSON."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from inhouse.serving.chat import Call, Tool
from inhouse.serving.gbnf import Grammar, either, literal, text_without
from inhouse.serving.schema import BLANKS, JsonRules, any_order, choices, declared
from inhouse.serving.wire import for_template

OPENER = "<tool_call>"
END_VALUE, END_CALL = "\n</parameter>", "</function>\n</tool_call>"
HEAD = re.compile(r"<tool_call>\n<function=([^>\n]+)>\n")
PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n(.*?)\n</parameter>\n", re.DOTALL)
PYTHON_SPELLINGS = {"True": "true", "False": "false", "None": "null"}
"""The templates print these with Python's str, so the models have learnt them."""
present = for_template


def grammar(tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    rules = Grammar()
    functions = either(_function(rules, tool) for tool in tools)
    call = rules.rule(rf'{literal(OPENER)} "\n<function=" {functions} {literal(END_CALL)}')
    return rules.text(f"{call} ({BLANKS} {call})* {BLANKS}" if parallel else call)


def _function(rules: Grammar, tool: Tool) -> str:
    json_rules = JsonRules(rules, tool.parameters)
    parameters = {}
    for key, schema in declared(tool.parameters).items():
        if not _is_raw(schema):
            value = either([json_rules.value(schema), *map(literal, PYTHON_SPELLINGS)])
        elif options := choices(schema):
            value = either(literal(str(option)) for option in options)
        else:
            value = text_without(END_VALUE)
        opening, closing = literal(f"<parameter={key}>\n"), literal(END_VALUE + "\n")
        parameters[key] = rules.rule(f"{opening} {value} {closing}")
    return rf'{literal(tool.name)} ">\n" {any_order(rules, parameters, tool.parameters.get("required", ()), "")}'


def parse(text: str, tools: Sequence[Tool]) -> list[Call]:
    calls = []
    while text := text.strip():
        if not (head := HEAD.match(text)):
            raise ValueError("a call starts with <tool_call> and <function=NAME>.")
        schemas = next((declared(tool.parameters) for tool in tools if tool.name == head[1]), {})
        arguments, at = {}, head.end()
        while parameter := PARAMETER.match(text, at):
            key, value, at = parameter[1], parameter[2], parameter.end()
            arguments[key] = value if _is_raw(schemas.get(key)) else json.loads(PYTHON_SPELLINGS.get(value, value))
        if not text.startswith(END_CALL, at):
            raise ValueError("a call ends with </function> and </tool_call>.")
        calls.append(Call(head[1], arguments))
        text = text[at + len(END_CALL) :]
    return calls


def _is_raw(schema: Any) -> bool:
    return isinstance(schema, Mapping) and schema.get("type") == "string"
