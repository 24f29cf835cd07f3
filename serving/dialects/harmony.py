"""Harmony, as gpt-oss writes it: a reply is several messages, each with a header that names its channel.

A call is a message addressed to a function, and it ends the reply, so there is only ever one.
"""

import re
from collections.abc import Sequence

from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects.common.json_call import DECODER, as_call
from inhouse.serving.dialects.common.marks import NAME, Header, Marks
from inhouse.serving.dialects.common.own_notation import one_call_each, shown_tools, text_as_thought
from inhouse.serving.grammar.gbnf import Grammar, either, literal
from inhouse.serving.grammar.schema import JsonRules
from inhouse.serving.wire import Json, for_template

MARKS = Marks(
    " to=functions",  # Not the dot: one token often joins it to a name, which the grammar has to see.
    ("}",),
    think="<|channel|>analysis<|message|>",
    end_think="<|end|>",
    closing="<|end|><|start|>assistant",
    quotable=False,
    header=Header(
        "<|message|>", "<|channel|>final<|message|>", "<|end|>", "<|end|><|start|>assistant", recipient=" to="
    ),
    bare_start=f"to=functions.{NAME}",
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
    shown, _ = for_template(list(one_call_each([text_as_thought(message) for message in messages])), ())
    for message in shown:
        if "reasoning_content" in message:
            message["thinking"] = message.pop("reasoning_content")
    return shown, shown_tools(tools)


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
