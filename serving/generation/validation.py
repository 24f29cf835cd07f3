"""The final check of a reply. No call or JSON answer is passed on that its own schema does not accept."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from inhouse.serving.chat import Call, Message, Reply, Request, Schema, Tool, Usage
from inhouse.serving.grammar.schema import arguments_mismatch, mismatch

CUT_OFF = "Your reply was cut off by the token limit. Write less at once."
MALFORMED = "Your tool call was malformed"
EMPTY = "Your reply was empty. Call a tool, or answer."


def validated(
    request: Request, message: Message, read_calls: Callable[[], Sequence[Call]], usage: Usage, cut_off: bool
) -> Reply:
    """Complete `message` with the calls from `read_calls`, which raises ValueError if they are malformed."""
    if cut_off:
        return Reply(message, usage, CUT_OFF)
    try:
        calls = tuple(read_calls())
        for call in calls:
            if request.interpret:
                request.interpret(call)
            else:
                _check(call, request.callable)
    except (ValueError, RecursionError) as error:
        return Reply(message, usage, f"{MALFORMED}: {str(error)[:300]}")
    if not calls and not message.text:
        return Reply(message, usage, EMPTY)
    if not calls and request.schema is not None:
        fault = _answer_fault(request.schema, message.text)
        if fault:
            return Reply(message, usage, f"Your answer does not fit the schema: {fault[:300]}")
    return Reply(replace(message, calls=calls), usage)


def _check(call: Call, tools: Sequence[Tool]) -> None:
    schema = next((tool.parameters for tool in tools if tool.name == call.name), None)
    if schema is None:
        raise ValueError(f"{call.name!r} is not among the tools ({', '.join(tool.name for tool in tools)}).")
    if fault := arguments_mismatch(schema, call.arguments):
        raise ValueError(f"{call.name}: {fault}")


def _answer_fault(schema: Schema, text: str) -> str:
    try:
        return mismatch(schema, json.loads(text))
    except (ValueError, RecursionError) as error:
        return f"it is not one JSON value ({error})."
