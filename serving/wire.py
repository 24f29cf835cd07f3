"""Messages and tools in OpenAI's shape, which chat templates and chat servers both take."""

import json
from collections.abc import AsyncIterator, Sequence
from typing import Any

import httpx2

from inhouse.serving.chat import Message, Tool

Json = dict[str, Any]


def tool_json(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def message_json(message: Message, *, arguments_as_text: bool = False) -> Json:
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {
                "name": call.name,
                "arguments": json.dumps(call.arguments, ensure_ascii=False) if arguments_as_text else call.arguments,
            },
        }
        for call in message.calls
    ]
    optional = {"tool_calls": calls, "tool_call_id": message.call_id, "reasoning_content": message.reasoning}
    return {"role": message.role, "content": message.text} | {key: value for key, value in optional.items() if value}


def for_template(messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
    """A result carries its tool's name too, which some templates show."""
    shown, names = [], dict[str, str]()
    for message in messages:
        names |= {call.id: call.name for call in message.calls}
        named = message.role == "tool" and message.call_id in names
        shown.append(message_json(message) | ({"name": names[message.call_id]} if named else {}))
    return shown, [tool_json(tool) for tool in tools]


async def server_events(response: httpx2.Response) -> AsyncIterator[Json]:
    """The JSON in each `data:` line. Only a newline ends one: `aiter_lines` would also split at U+2028 in a string."""
    pending = b""
    async for data in response.aiter_bytes():
        *lines, pending = (pending + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and line[5:].strip() not in (b"", b"[DONE]"):
                yield json.loads(line[5:])
