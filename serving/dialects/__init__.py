"""How each family of models writes tool calls. A dialect is one module."""

from collections.abc import Sequence
from typing import Protocol

from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects import hermes, qwen_xml, smollm2
from inhouse.serving.template import ChatTemplate
from inhouse.serving.wire import Json, for_template


class Dialect(Protocol):
    @property
    def OPENER(self) -> str: ...

    def present(self, messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
        """The messages and tools to give the template."""

    def grammar(self, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
        """GBNF for a reply from its opener to its end."""

    def parse(self, text: str, tools: Sequence[Tool]) -> list[Call]:
        """The calls in a reply from its opener to its end. Raises ValueError."""


def dialect_of(template: ChatTemplate) -> Dialect:
    """The dialect that reads back the call that the template writes; failing that, the one that needs no help."""
    tool = Tool("probe", "A probe.", {"type": "object", "properties": {"key": {"type": "string"}}})
    call = Call(tool.name, {"key": "value"})
    messages = [Message("user", "?"), Message("assistant", calls=(call,)), Message("tool", "!", call_id=call.id)]
    try:
        text = "".join(template.whole(*for_template(messages, [tool])))
    except Problem:  # Some templates refuse a tool's message outright.
        return smollm2
    candidates: tuple[Dialect, ...] = (hermes, qwen_xml)
    for dialect in candidates:
        written = text[text.rfind(dialect.OPENER) :].partition("</tool_call>")
        try:
            if dialect.parse("".join(written[:2]), [tool]) == [call]:
                return dialect
        except ValueError:
            continue
    return smollm2
