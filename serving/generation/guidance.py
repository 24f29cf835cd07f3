"""Help for a small model with a client's tools. It calls whatever it is shown, and then makes the same call again."""

import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from inhouse.serving.chat import Call, Delta, Message, Reply, Request, Tool
from inhouse.serving.generation.validation import EMPTY

ReplyTo = Callable[[Request], AsyncGenerator[Delta | Reply]]
OPENING = Message(
    "system",
    "You are skilled at choosing functions. The user asks a question, and you answer with one or more function "
    "calls. If none of the functions can be used for it, say so and refuse. If the question lacks a parameter "
    "that the function requires, say so too. Give each parameter its correct type. If no call is needed, give an "
    "empty list '[]'.",
)
RESULT = "The tool returned: {}\n\nNow answer me in words, or make a different call."
PLAIN = {"type", "properties", "required", "description", "title", "$schema", "$defs", "definitions"}
"""Keywords that say nothing of arguments beyond those in `properties`."""
NUMBER = re.compile(
    r"(?<![^\W\d])\d|\b(zero|no|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen"
    r"|(twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|\w+illion|dozen|couple|pair|half|quarter|twice|double"
    r"|second|third|(four|fif|six|seven|eigh|nin|ten)th|max(imum)?|min(imum)?|full|off|hour|day|week|month|year|noon|midnight)s?\b",
    re.IGNORECASE,
)
"""Matches digits that are no part of a name, and English words that stand for a number."""


def guided(request: Request) -> Request:
    """Return the request with instructions on using tools.

    A client that has a system message of its own gets no other.
    """
    if not request.tools:
        return request
    opening = () if request.messages[0].role == "system" else (OPENING,)
    messages = (replace(m, text=RESULT.format(m.text)) if m.role == "tool" else m for m in request.messages)
    return replace(request, messages=(*opening, *messages), allowed=tuple(map(_closed, request.callable)))


async def without_needless_calls(reply_to: ReplyTo, request: Request) -> AsyncGenerator[Delta | Reply]:
    """Yield the reply, but as an empty one if it only repeats the last calls or invents their numbers."""
    async with aclosing(reply_to(request)) as stream:
        async for item in stream:
            if isinstance(item, Delta):
                yield item
            else:
                reply = item
    calls = () if request.must_call else reply.message.calls
    if calls and (_repeats(request, calls) or all(_invents(request, call) for call in calls)):
        reply = replace(reply, message=replace(reply.message, calls=()), fault=EMPTY)
    yield reply


def _repeats(request: Request, calls: tuple[Call, ...]) -> bool:
    last = next((message for message in reversed(request.messages) if message.role != "tool"), OPENING)
    return last.calls == calls


def _invents(request: Request, call: Call) -> bool:
    """Return whether a call has a required number although the conversation has none.

    That is a sign of a tool that does not suit the request.
    """
    first, *rest = request.messages
    if first != OPENING or any(NUMBER.search(message.text) for message in rest):
        return False
    required = next(tool for tool in request.callable if tool.name == call.name).parameters.get("required")
    values = [value for name, value in call.arguments.items() if isinstance(required, list) and name in required]
    return any(type(value) in (int, float) and value != 1 for value in values)


def _closed(tool: Tool) -> Tool:
    """Return the tool with undeclared arguments forbidden, if its schema is simple enough to be sure of them."""
    declared = tool.parameters.get("properties")
    required = tool.parameters.get("required", [])
    is_plain = isinstance(declared, dict) and isinstance(required, list) and tool.parameters.keys() <= PLAIN
    if is_plain and all(str(name) in tool.parameters["properties"] for name in required):
        return replace(tool, parameters={**tool.parameters, "additionalProperties": False})
    return tool
