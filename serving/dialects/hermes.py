"""Hermes, as Qwen2.5 and Qwen3 write it: each call is one JSON object inside its own <tool_call> tags."""

from collections.abc import Sequence

from inhouse.serving.chat import Call, Tool
from inhouse.serving.dialects.common.json_call import as_call, call_rule, read_tagged
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.grammar.gbnf import Grammar, literal
from inhouse.serving.grammar.schema import WHITESPACE
from inhouse.serving.wire import for_template

OPENER = "<tool_call>"
CLOSER = "</tool_call>"
MARKS = Marks(OPENER, CLOSER)
present = for_template


def calls(rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    space = rules.rule(WHITESPACE)
    call = rules.rule(f"{space} {call_rule(rules, tools)} {space} {literal(CLOSER)}")
    return f"{call} ({space} {literal(OPENER)} {call})* {space}" if parallel else call


def parse(text: str, tools: Sequence[Tool]) -> list[Call]:
    return [as_call(value) for value in read_tagged(text, OPENER, CLOSER)]
