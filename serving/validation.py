"""The last word on a reply: no call is passed on that its tool's own schema does not accept."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import jsonschema
import referencing

from inhouse.serving.chat import Call, Message, Reply, Request, Tool, Usage

CUT_OFF = "Your reply was cut off by the token limit. Write less at once."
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
            _check(call, request.callable)
    except (ValueError, RecursionError) as error:
        return Reply(message, usage, f"Your tool call was malformed: {str(error)[:300]}")
    if not calls and not message.text:
        return Reply(message, usage, EMPTY)
    return Reply(replace(message, calls=calls), usage)


def _check(call: Call, tools: Sequence[Tool]) -> None:
    schema = next((tool.parameters for tool in tools if tool.name == call.name), None)
    if schema is None:
        raise ValueError(f"{call.name!r} is not among the tools ({', '.join(tool.name for tool in tools)}).")
    # An empty registry, since the default one fetches a $ref over the network.
    validator = jsonschema.Draft202012Validator(schema, registry=referencing.Registry())
    try:
        error = jsonschema.exceptions.best_match(validator.iter_errors(call.arguments))
    except Exception as failure:  # A faulty schema can fail in any way.
        raise ValueError(f"the schema of {call.name} cannot be applied: {failure}") from failure
    if error:
        raise ValueError(f"{call.name}: {error.message} (at {error.json_path}).")
