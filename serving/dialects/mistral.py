"""Mistral since Small 3.2: `[TOOL_CALLS]name[ARGS]{...}` for each call, in some models with an id between."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace

from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects.common.json_call import DECODER, as_call
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.grammar.gbnf import Grammar, either, literal
from inhouse.serving.grammar.schema import JsonRules
from inhouse.serving.wire import Json, for_template

MARKS = Marks("[TOOL_CALLS]", "}", think="[THINK]", end_think="[/THINK]", closing="[/THINK]", quotable=False)
ID = "[a-zA-Z0-9]{9}"
"""Matches a call's id, which Mistral's templates insist on. It is both a regular expression and GBNF."""
HEAD = re.compile(rf"\[TOOL_CALLS\](.+?)(?:\[CALL_ID\]({ID}))?\[ARGS\]")


def present(messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
    return for_template([_with_short_ids(message) for message in messages], tools)


def _with_short_ids(message: Message) -> Message:
    made = tuple(replace(call, id=_short(call.id)) for call in message.calls)
    return replace(message, calls=made, call_id=_short(message.call_id) if message.role == "tool" else "")


def _short(call_id: str) -> str:
    return call_id if re.fullmatch(ID, call_id) else hashlib.sha256(ascii(call_id).encode()).hexdigest()[:9]


def calls(rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    between = rules.rule(f'("[CALL_ID]" {ID})? "[ARGS]"')
    call = rules.rule(
        either(f"{literal(tool.name)} {between} {JsonRules(rules, tool.parameters).arguments()}" for tool in tools)
    )
    return f"{call} ({literal(MARKS.opener)} {call})*" if parallel else call


def parse(text: str, tools: Sequence[Tool]) -> list[Call]:
    found = []
    while text := text.strip():
        head = HEAD.match(text)
        if not head:
            raise ValueError("a call starts with [TOOL_CALLS], the tool's name and [ARGS].")
        arguments, end = DECODER.raw_decode(text, head.end())
        call = as_call({"name": head[1], "arguments": arguments})
        found.append(replace(call, id=head[2] or call.id))
        text = text[end:]
    return found
