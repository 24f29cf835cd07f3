"""Hermes calls for a template that asks for them but does not render past ones, as SmolLM3's does.

Such a model was trained with its calls and their results in the text of the messages.
"""

import json
from collections.abc import Sequence

from inhouse.serving.chat import Message, Tool
from inhouse.serving.dialects import hermes
from inhouse.serving.templates.template import Composed, Markup
from inhouse.serving.wire import Json, tool_json

MARKS = hermes.MARKS
calls = hermes.calls
parse = hermes.parse


def present(messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
    turns: list[tuple[str, list[str]]] = []
    for message in messages:
        if message.role != "tool" or not turns or turns[-1][0] != "tool":
            turns.append((message.role, []))
        parts = turns[-1][1]
        if message.role == "tool":
            _add_tagged(parts, "tool_response", message.text)
        elif message.text:
            parts.append(message.text)
        for call in message.calls:
            written = json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False)
            _add_tagged(parts, "tool_call", written)
    shown = [{"role": "user" if role == "tool" else role, "content": Composed(parts)} for role, parts in turns]
    return shown, [tool_json(tool) for tool in tools]


def _add_tagged(parts: list[str], tag: str, text: str) -> None:
    if parts:
        parts.append("\n")
    parts += [Markup(f"<{tag}>\n"), text, Markup(f"\n</{tag}>")]
