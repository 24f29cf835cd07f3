"""Help for a small model with a client's tools. It calls whatever it is shown, and copies keys out of the schema."""

from dataclasses import replace

from inhouse.serving.chat import Message, Request, Tool

OPENING = (
    Message(
        "system",
        "You are skilled at choosing functions. The user asks a question, and you answer with one or more function "
        "calls. If none of the functions can be used for it, say so and refuse. If the question lacks a parameter "
        "that the function requires, say so too.",
    ),
    Message("user", "How deep is the lake?"),
    Message("assistant", "The query cannot be answered with the provided tools."),
)
PLAIN = {"type", "properties", "required", "description", "title", "$schema", "$defs", "definitions"}
"""Keywords that say nothing of arguments beyond those in `properties`."""


def guided(request: Request) -> Request:
    """A client that has a system message knows what it wants, and its conversation is left alone."""
    if not request.tools:
        return request
    opening = () if request.messages[0].role == "system" else OPENING
    return replace(request, messages=opening + request.messages, allowed=tuple(map(_closed, request.callable)))


def _closed(tool: Tool) -> Tool:
    declared, required = tool.parameters.get("properties"), tool.parameters.get("required", [])
    is_plain = isinstance(declared, dict) and isinstance(required, list) and tool.parameters.keys() <= PLAIN
    if is_plain and all(str(name) in tool.parameters["properties"] for name in required):
        return replace(tool, parameters={**tool.parameters, "additionalProperties": False})
    return tool
