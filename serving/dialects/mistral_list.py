"""Mistral Nemo: `[TOOL_CALLS]` and one JSON list of calls, each with an id."""

from collections.abc import Sequence
from dataclasses import replace

from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects import mistral
from inhouse.serving.dialects.common.json_call import DECODER, as_call
from inhouse.serving.grammar.gbnf import Grammar, either, literal
from inhouse.serving.grammar.schema import JsonRules, json_literal
from inhouse.serving.templates.repairs import without_system
from inhouse.serving.wire import Json

MARKS = replace(mistral.MARKS, closer="]")


def present(messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
    """Return the messages with the system's text as the user's, and the tools.

    The template drops the system message whenever the last message is not the user's.
    """
    shown, shown_tools = mistral.present(messages, tools)
    return without_system(shown), shown_tools


def calls(rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    def key(name: str) -> str:
        return f'{json_literal(name)} ":" " "?'

    comma = rules.rule('"," " "?')
    rests = (
        f"{json_literal(tool.name)} {comma} {key('arguments')} {JsonRules(rules, tool.parameters).arguments()}"
        for tool in tools
    )
    call_id = rf'{comma} {key("id")} "\"" {mistral.ID} "\""'
    call = rules.rule(f"{literal('{')} {key('name')} {either(rests)} ({call_id})? {literal('}')}")
    return f'"[" {call} ({comma} {call})* "]"' if parallel else f'"[" {call} "]"'


def parse(text: str, tools: Sequence[Tool]) -> list[Call]:
    values = DECODER.decode(text.removeprefix(MARKS.opener)) if text else []
    if not isinstance(values, list):
        raise ValueError("calls stand in a JSON list after [TOOL_CALLS].")
    found = [as_call(value) for value in values]
    return [replace(call, id=str(value.get("id", call.id))) for call, value in zip(found, values, strict=True)]
