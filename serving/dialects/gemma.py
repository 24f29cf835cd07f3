"""Gemma 4: `call:name{key:value}`, where keys stand bare and a string stands raw between two quote tokens."""

import re
from collections.abc import Sequence
from dataclasses import replace

from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects.common.marks import NAME, Marks
from inhouse.serving.dialects.common.own_notation import shown_tools, text_as_thought
from inhouse.serving.dialects.gemma_values import ValueRules, read_value
from inhouse.serving.grammar.gbnf import Grammar, either, literal
from inhouse.serving.wire import Json, for_template

CLOSER = "<tool_call|>"
MARKS = Marks(
    "<|tool_call>",
    (CLOSER,),
    think="<|channel>thought",
    end_think="<channel|>",
    closing="\n<channel|>",
    quotable=False,
    bare_start=f"call:{NAME}{{",
)
HEAD = re.compile(r"<\|tool_call>call:([^{]+)(?=\{)")
UNSHOWN_KEYS = frozenset({"description", "type", "properties", "required", "nullable"})
"""The parameter names that the template takes for keywords, and skips."""


def present(messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
    shown: list[Message] = []
    for message in messages:
        # The template would skip a result that follows no call.
        stray = message.role == "tool" and not (shown and (shown[-1].calls or shown[-1].role == "tool"))
        shown.append(replace(message, role="user") if stray else text_as_thought(message))
    return for_template(shown, ())[0], shown_tools(tools, UNSHOWN_KEYS)


def calls(rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    functions = (f"{literal(tool.name)} {ValueRules(rules, tool.parameters).arguments()}" for tool in tools)
    call = rules.rule(f'"call:" {either(functions)} {literal(CLOSER)}')
    return f"{call} ({literal(MARKS.opener)} {call})*" if parallel else call


def parse(text: str, tools: Sequence[Tool]) -> list[Call]:
    found = []
    while text := text.strip():
        head = HEAD.match(text)
        if not head:
            raise ValueError("a call starts with <|tool_call>call:NAME{.")
        arguments, end = read_value(text, head.end())
        if not text.startswith(CLOSER, end):
            raise ValueError(f"a call ends with {CLOSER}.")
        found.append(Call(head[1], arguments))
        text = text[end + len(CLOSER) :]
    return found
