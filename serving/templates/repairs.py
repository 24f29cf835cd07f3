"""Other ways to say the same, for a template that would refuse a conversation as it stands, or lose part of it."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import replace

from inhouse.serving.chat import Message
from inhouse.serving.wire import Json

ACKNOWLEDGEMENT = "OK."


def with_one_system(messages: Sequence[Message]) -> list[Message]:
    """The leading system messages as one. A later one keeps its place as the user's: templates drop or move it."""
    leading = [message.text for message in itertools.takewhile(lambda message: message.role == "system", messages)]
    rest = [replace(m, role="user") if m.role == "system" else m for m in messages[len(leading) :]]
    return [Message("system", "\n\n".join(filter(None, leading))), *rest] if leading else rest


def with_thoughts(messages: Sequence[Json]) -> list[Json]:
    """For templates that want a thought in each of the assistant's messages, if only an empty one."""
    return [{"reasoning_content": ""} | m if m["role"] == "assistant" else m for m in messages]


def without_silence(messages: Sequence[Json]) -> list[Json]:
    """Less the assistant's empty messages, such as a call that was cut off leaves."""
    return [m for m in messages if m["role"] != "assistant" or m["content"] or "tool_calls" in m]


def merged(messages: Sequence[Json]) -> list[Json]:
    """Neighbours of one role as one message, for templates whose roles must alternate."""
    result: list[Json] = []
    for message in messages:
        last = result[-1] if result else {}
        if last.get("role") == message["role"] != "tool" and "tool_calls" not in last:
            result[-1] = last | message | {"content": "\n\n".join(filter(None, [last["content"], message["content"]]))}
        else:
            result.append(message)
    return result


def acknowledged(messages: Sequence[Json]) -> list[Json]:
    """For templates in which the user may speak only after the assistant's words, and so not after a result."""
    result: list[Json] = []
    for message in messages:
        if result and (result[-1]["role"], message["role"]) == ("tool", "user"):
            result.append({"role": "assistant", "content": ACKNOWLEDGEMENT})
        result.append(message)
    return result


def without_system(messages: Sequence[Json]) -> list[Json]:
    return merged([message | {"role": "user"} if message["role"] == "system" else message for message in messages])


REPAIRS = (with_thoughts, without_silence, merged, acknowledged, without_system)
"""Each is applied on top of those before it."""


def in_words(tool: Json) -> Json:
    """The tool with its schema moved into its description, where no template can trip over it or leave parts out."""
    function = tool["function"]
    schema = json.dumps(function["parameters"], ensure_ascii=False)
    description = f"{function['description']} Its arguments fit this JSON Schema: {schema}".lstrip()
    parameters = {"type": "object", "properties": {}}
    return tool | {"function": function | {"description": description, "parameters": parameters}}
