"""Messages and tools in OpenAI's shape, which chat templates and chat servers both take."""

import base64
import json
from collections.abc import AsyncIterator, Sequence
from typing import Any

import httpx2

from inhouse.serving.chat import Call, Image, Message, Tool

Json = dict[str, Any]


def tool_json(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def message_json(message: Message, *, arguments_as_text: bool = False) -> Json:
    result: Json = {"role": message.role, "content": message.text}
    if message.calls:
        result["tool_calls"] = [_call_json(call, arguments_as_text) for call in message.calls]
    if message.call_id:
        result["tool_call_id"] = message.call_id
    if message.reasoning:
        result["reasoning_content"] = message.reasoning
    return result


def image_json(image: Image, data: bytes) -> Json:
    return {
        "type": "image_url",
        "image_url": {"url": f"data:{image.media_type};base64,{base64.b64encode(data).decode()}"},
    }


def _call_json(call: Call, arguments_as_text: bool) -> Json:
    arguments = json.dumps(call.arguments, ensure_ascii=False) if arguments_as_text else call.arguments
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def for_template(messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
    """Return the messages and tools as a template takes them.

    A result also carries its tool's name, which some templates show.
    """
    shown = []
    names: dict[str, str] = {}
    for message in messages:
        names |= {call.id: call.name for call in message.calls}
        fields = message_json(message)
        if message.role == "tool" and message.call_id in names:
            fields["name"] = names[message.call_id]
        shown.append(fields)
    return shown, [tool_json(tool) for tool in tools]


async def server_events(response: httpx2.Response) -> AsyncIterator[Json]:
    """Yield the JSON in each `data:` line.

    Only a newline ends one: `aiter_lines` would also split at U+2028 in a string.
    """
    pending = b""
    async for data in response.aiter_bytes():
        *lines, pending = (pending + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and line[5:].strip() not in (b"", b"[DONE]"):
                yield json.loads(line[5:])
