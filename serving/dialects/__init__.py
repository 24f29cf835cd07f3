"""How each family of models writes tool calls. A dialect is one module."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects import gemma, glm, harmony, hermes, instructed, mistral, mistral_list, qwen_xml, smollm2
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.grammar.gbnf import Grammar, literal
from inhouse.serving.templates.template import ChatTemplate
from inhouse.serving.wire import Json

STUB = "stub0of0a0reply"
"""A text that is put in a made-up message, to find that message's place in the rendering."""
THOUGHT = re.compile(rf"(<([\w:]+)>)\s*{STUB}\s*(</\2>)")


class Dialect(Protocol):
    @property
    def MARKS(self) -> Marks: ...

    def present(self, messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
        """Return the messages and tools to give the template."""

    def calls(self, rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
        """Return a GBNF expression for what follows a reply's first opener."""

    def parse(self, text: str, tools: Sequence[Tool]) -> list[Call]:
        """Return the calls in a reply from its opener to its end. Raise ValueError if they are malformed."""


NATIVE: tuple[Dialect, ...] = (hermes, qwen_xml, glm, harmony, gemma, mistral, mistral_list)


def dialect_of(template: ChatTemplate) -> Dialect:
    """Return the dialect that can parse a call as the template writes it.

    The fallback needs no support from the template.
    """
    native = next((dialect for dialect in NATIVE if _reads(dialect, template)), None)
    return native or (instructed if _asks_for_hermes(template) else smollm2)


def marks_of(template: ChatTemplate, dialect: Dialect) -> Marks:
    """Return the dialect's marks, adjusted to the model's own tokens and thinking tags."""
    marks = dialect.MARKS
    if dialect is smollm2 and len(template.as_text(marks.opener)) > 1:
        # The model has a token for the opener, but is shown it spelt out. The engine would wait for the token alone.
        marks = replace(marks, trigger=marks.opener[:-1])
    thoughtful = {"role": "assistant", "content": "!", "reasoning_content": STUB}
    with contextlib.suppress(Problem):
        text = "".join(template.whole([{"role": "user", "content": "?"}, thoughtful], []))
        tags = THOUGHT.search(text)
        if tags and tags[1] != marks.think:
            return replace(marks, think=tags[1], end_think=tags[3], closing=tags[3])
    return marks


def grammar(dialect: Dialect, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    """Return the GBNF for a reply from its opener to its end."""
    rules = Grammar()
    return rules.text(f"{literal(dialect.MARKS.opener)} {dialect.calls(rules, tools, parallel, must_call)}")


def _asks_for_hermes(template: ChatTemplate) -> bool:
    """Return whether the template shows the tools, with an example of a call in Hermes's form."""
    tool = Tool("probe", "A probe.", {"type": "object", "properties": {}})
    try:
        text = "".join(template.whole(*hermes.present([Message("user", "?")], [tool])))
    except Problem:
        return False
    return tool.description in text and bool(re.search(r'<tool_call>\s*\{"name":.*"arguments":.*\s*</tool_call>', text))


def _reads(dialect: Dialect, template: ChatTemplate) -> bool:
    """Return whether `dialect` parses a call that `template` has rendered back into the same call."""
    tool = Tool("probe", "A probe.", {"type": "object", "properties": {"key": {"type": "string"}}})
    call = Call(tool.name, {"key": STUB})
    marks = dialect.MARKS
    messages = [Message("user", "?"), Message("assistant", calls=(call,)), Message("tool", "!", call_id=call.id)]
    try:
        text = "".join(template.whole(*dialect.present(messages, [tool])))
        at = text.index(STUB)
        written = text[text.rindex(marks.opener, 0, at) : text.index(marks.closer, at) + len(marks.closer)]
        return tool.description in text and dialect.parse(written, [tool]) == [call]
    except (Problem, ValueError):  # Some templates refuse a tool's message outright.
        return False
