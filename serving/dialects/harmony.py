"""Harmony, as gpt-oss writes it: a reply is several messages, each with a header that names its channel.

A call is a message addressed to a function, and it ends the reply, so there is only ever one.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects.common.json_call import DECODER, as_call
from inhouse.serving.dialects.common.marks import Header, Marks
from inhouse.serving.dialects.common.own_notation import shown_tools, text_as_thought
from inhouse.serving.grammar.gbnf import Grammar, either, literal
from inhouse.serving.grammar.schema import JsonRules
from inhouse.serving.wire import Json, for_template

MARKS = Marks(
    " to=functions",  # Not the dot: one token often joins it to a name, which the grammar has to see.
    "}",
    think="<|channel|>analysis<|message|>",
    end_think="<|end|>",
    closing="<|end|><|start|>assistant",
    quotable=False,
    header=Header("<|message|>", " to=", "<|channel|>final<|message|>"),
)
HEADER_ENDS = [
    f"{channel}{kind}<|message|>"
    for channel in ("", "<|channel|>commentary")
    for kind in ("", " json", " code", " <|constrain|>json", " <|constrain|> json", "<|constrain|>json")
]
"""The ways in which a call's header can end.

The template names the channel after the recipient, and the model mostly before it.
"""
HEAD = re.compile(r" to=functions\.(.+?)(?:" + "|".join(map(re.escape, HEADER_ENDS)) + ")")


def present(messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
    shown, _ = for_template(list(_one_call_each(messages)), ())
    for message in shown:
        if "reasoning_content" in message:
            message["thinking"] = message.pop("reasoning_content")
    return shown, shown_tools(tools)


def _one_call_each(messages: Sequence[Message]) -> Iterator[Message]:
    """Yield the messages with one call each, and each call directly before its result.

    The template shows only a message's first call, and takes a result to answer the call before it.
    """
    waiting: list[Call] = []
    first = Message("assistant")

    def message_for(call: Call) -> Message:
        nonlocal first
        waiting.remove(call)
        message = replace(first, calls=(call,))
        first = Message("assistant")
        return message

    for message in messages:
        if message.role == "tool" and waiting:
            yield message_for(next((call for call in waiting if call.id == message.call_id), waiting[0]))
        else:
            yield from map(message_for, list(waiting))
        if message.calls:
            waiting = list(message.calls)
            first = text_as_thought(message)
        else:
            yield message
    yield from map(message_for, list(waiting))


def calls(rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    end = rules.rule(either(map(literal, HEADER_ENDS)))
    return either(f'"." {literal(tool.name)} {end} {JsonRules(rules, tool.parameters).arguments()}' for tool in tools)


def parse(text: str, tools: Sequence[Tool]) -> list[Call]:
    if not text:
        return []
    head = HEAD.match(text)
    if not head:
        raise ValueError("a call is addressed to=functions.NAME, in the commentary channel.")
    return [as_call({"name": head[1], "arguments": DECODER.decode(text[head.end() :])})]
