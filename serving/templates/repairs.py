"""Other ways to say the same, for a template that would refuse a conversation as it stands, or lose part of it."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import replace

from inhouse.serving.chat import Message
from inhouse.serving.wire import Json

ACKNOWLEDGEMENT = "OK."


def with_one_system(messages: Sequence[Message]) -> list[Message]:
    """Join the leading system messages into one. A later one becomes the user's, since templates drop or move it."""
    leading = [message.text for message in itertools.takewhile(lambda message: message.role == "system", messages)]
    rest = [replace(m, role="user") if m.role == "system" else m for m in messages[len(leading) :]]
    return [Message("system", "\n\n".join(filter(None, leading))), *rest] if leading else rest


def with_thoughts(messages: Sequence[Json]) -> list[Json]:
    """Give each of the assistant's messages a thought, if only an empty one. Some templates require that."""
    return [{"reasoning_content": ""} | m if m["role"] == "assistant" else m for m in messages]


def without_silence(messages: Sequence[Json]) -> list[Json]:
    """Drop the assistant's empty messages, such as the one that remains of a call that was cut off."""
    return [m for m in messages if m["role"] != "assistant" or m["content"] or "tool_calls" in m]


def merged(messages: Sequence[Json]) -> list[Json]:
    """Join neighbouring messages of the same role, for templates whose roles must alternate."""
    result: list[Json] = []
    for message in messages:
        last = result[-1] if result else {}
        if last.get("role") == message["role"] != "tool" and "tool_calls" not in last:
            result[-1] = last | message | {"content": "\n\n".join(filter(None, [last["content"], message["content"]]))}
        else:
            result.append(message)
    return result


def acknowledged(messages: Sequence[Json]) -> list[Json]:
    """Put a word of the assistant's between a tool's result and a user's message. Some templates require that."""
    result: list[Json] = []
    for message in messages:
        if result and (result[-1]["role"], message["role"]) == ("tool", "user"):
            result.append({"role": "assistant", "content": ACKNOWLEDGEMENT})
        result.append(message)
    return result


def without_system(messages: Sequence[Json]) -> list[Json]:
    """Turn the system's messages into the user's."""
    return merged([message | {"role": "user"} if message["role"] == "system" else message for message in messages])


REPAIRS = (with_thoughts, without_silence, merged, acknowledged, without_system)
"""The repairs in the order in which they are tried. Each is applied on top of those before it."""


def in_words(tool: Json) -> Json:
    """Return the tool with its schema moved into its description.

    No template can fail on it there, or leave parts out.
    """
    function = tool["function"]
    schema = json.dumps(function["parameters"], ensure_ascii=False)
    description = f"{function['description']} Its arguments fit this JSON Schema: {schema}".lstrip()
    parameters = {"type": "object", "properties": {}}
    return tool | {"function": function | {"description": description, "parameters": parameters}}
