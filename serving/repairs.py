"""Other ways to say the same, for a template that refuses a conversation as it stands."""

import json
from collections.abc import Sequence

from inhouse.serving.wire import Json

ACKNOWLEDGEMENT = "OK."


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


REPAIRS = (merged, acknowledged, without_system)
"""Each is applied on top of those before it."""


def in_words(tool: Json) -> Json:
    """The tool with its schema moved into its description, where no template can trip over it or leave parts out."""
    function = tool["function"]
    schema = json.dumps(function["parameters"], ensure_ascii=False)
    description = f"{function['description']} Its arguments fit this JSON Schema: {schema}".lstrip()
    parameters = {"type": "object", "properties": {}}
    return tool | {"function": function | {"description": description, "parameters": parameters}}
