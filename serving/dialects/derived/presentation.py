"""How to hand a conversation to a template, so that it renders all of it."""

import hashlib
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects.common.own_notation import one_call_each, text_as_thought
from inhouse.serving.dialects.derived.form import named_id
from inhouse.serving.dialects.derived.patterns import SHORT_ID
from inhouse.serving.templates.repairs import without_system
from inhouse.serving.templates.template import Composed, Markup
from inhouse.serving.wire import Json, for_template

AsJsonText = Literal["nothing", "nested values", "arguments"]
TOOLS = "You have these tools:\n{tools}\n\nCall them in this format:\n"


@dataclass(frozen=True)
class Presentation:
    """What a template needs that others do not."""

    as_json_text: AsJsonText = "nothing"
    """What the template has to be given as text, since it would fail on it or print it in Python's notation."""
    calls_without_content: bool = False
    """Whether the template renders calls only in a message whose content is null."""
    named_ids: bool = False
    one_call: bool = False
    """Whether the template renders only one call in a message."""
    drops_system: bool = False
    example: str = ""
    """A call to show with the tools in the system text, if the template itself shows no tools."""

    def present(self, messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
        """Return the messages and tools to give the template."""
        messages = self._with_ids(messages)
        if self.one_call:
            messages = list(one_call_each(messages))
        if self.calls_without_content:
            messages = [text_as_thought(message) for message in messages]
        shown, shown_tools = for_template(messages, tools)
        for message in shown:
            for call in message.get("tool_calls", ()):
                call["function"]["arguments"] = self._arguments(call["function"]["arguments"])
            if self.calls_without_content and "tool_calls" in message:
                message["content"] = None
        if self.drops_system:
            shown = without_system(shown)
        if self.example and tools:
            return self._with_listing(shown, shown_tools), []
        return shown, shown_tools

    def _with_ids(self, messages: Sequence[Message]) -> list[Message]:
        """Return the messages with ids of the kind that the model writes. One that it wrote itself stays."""
        numbers = itertools.count()
        ids: dict[str, str] = {}
        renamed = []
        for message in messages:
            calls = tuple(replace(call, id=self._id_for(call, next(numbers))) for call in message.calls)
            ids |= {old.id: new.id for old, new in zip(message.calls, calls, strict=True)}
            call_id = ids.get(message.call_id, _short_id(message.call_id)) if message.role == "tool" else ""
            renamed.append(replace(message, calls=calls, call_id=call_id))
        return renamed

    def _id_for(self, call: Call, number: int) -> str:
        if not self.named_ids:
            return _short_id(call.id)
        return call.id if call.id.startswith(named_id(call.name, "")) else named_id(call.name, str(number))

    def _arguments(self, arguments: Mapping[str, object]) -> object:
        if self.as_json_text == "arguments":
            return _json(arguments)
        if self.as_json_text == "nested values":
            return {key: _json(value) if isinstance(value, dict | list) else value for key, value in arguments.items()}
        return arguments

    def _with_listing(self, messages: list[Json], tools: Sequence[Json]) -> list[Json]:
        """Return the messages with the tools and the example added to the system text."""
        listing = [TOOLS.format(tools="\n".join(_json(tool["function"]) for tool in tools)), Markup(self.example)]
        first, *rest = messages
        if first["role"] == "system" or self.drops_system:
            return [first | {"content": Composed([first["content"], "\n\n", *listing])}, *rest]
        return [{"role": "system", "content": Composed(listing)}, *messages]


def _short_id(call_id: str) -> str:
    return call_id if re.fullmatch(SHORT_ID, call_id) else hashlib.sha256(ascii(call_id).encode()).hexdigest()[:9]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
