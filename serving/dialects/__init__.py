"""How a model writes tool calls. Most dialects are derived from the chat template, and a few have a module."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects import gemma, harmony, smollm2
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.dialects.derived.dialect import rendered_dialect
from inhouse.serving.dialects.derived.instructed import instructed_dialect
from inhouse.serving.dialects.derived.probe import THOUGHT
from inhouse.serving.dialects.derived.reply_marks import PAIRED_TAGS, USUAL
from inhouse.serving.grammar.gbnf import Grammar, literal
from inhouse.serving.templates.template import ChatTemplate
from inhouse.serving.wire import Json

STUB = "stub0of0a0reply"
"""A text that is put in a made-up message, to find that message's place in the rendering."""


class Dialect(Protocol):
    @property
    def MARKS(self) -> Marks: ...

    def present(self, messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
        """Return the messages and tools to give the template."""

    def calls(self, rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
        """Return a GBNF expression for what follows a reply's first opener."""

    def parse(self, text: str, tools: Sequence[Tool]) -> list[Call]:
        """Return the calls in a reply from its opener to its end. Raise ValueError if they are malformed."""


HAND_WRITTEN: tuple[Dialect, ...] = (harmony, gemma)
"""The dialects that cannot be derived, since their models vary more than their templates show."""


def dialect_of(template: ChatTemplate) -> Dialect:
    """Return the dialect in which the template renders calls, or else the one that it asks for.

    The fallback needs no support from the template.
    """
    hand_written = next((dialect for dialect in HAND_WRITTEN if _reads(dialect, template)), None)
    return hand_written or rendered_dialect(template) or instructed_dialect(template) or smollm2


def marks_of(template: ChatTemplate, dialect: Dialect) -> Marks:
    """Return the dialect's marks. The fallback's are adjusted to the model's own tokens and thinking tags."""
    marks = dialect.MARKS
    if dialect is not smollm2:
        return marks
    if template.is_token(marks.opener):
        # The model has a token for the opener, but is shown it spelt out. The engine would wait for the token alone.
        marks = replace(marks, trigger=marks.opener[:-1])
    thoughtful = {"role": "assistant", "content": "!", "reasoning_content": THOUGHT}
    with contextlib.suppress(Problem):
        tags = PAIRED_TAGS.search("".join(template.whole([{"role": "user", "content": "?"}, thoughtful], [])))
        if tags and tags[1] != marks.think:
            return replace(marks, think=tags[1], end_think=tags[3], closing=tags[3])
    return marks


def can_think(template: ChatTemplate, marks: Marks) -> bool:
    """Return whether the model thinks. The usual marks are assumed of every model, so they alone do not show it."""
    return template.mentions(marks.think) or all(marks.think != usual.think for usual in USUAL)


def grammar(dialect: Dialect, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
    """Return the GBNF for a reply from its opener to its end."""
    rules = Grammar()
    return rules.text(f"{literal(dialect.MARKS.opener)} {dialect.calls(rules, tools, parallel, must_call)}")


def _reads(dialect: Dialect, template: ChatTemplate) -> bool:
    """Return whether `dialect` parses a call that `template` has rendered back into the same call."""
    tool = Tool("probe", "A probe.", {"type": "object", "properties": {"key": {"type": "string"}}})
    call = Call(tool.name, {"key": STUB})
    marks = dialect.MARKS
    messages = [Message("user", "?"), Message("assistant", calls=(call,)), Message("tool", "!", call_id=call.id)]
    try:
        text = "".join(template.whole(*dialect.present(messages, [tool])))
        start = text.rindex(marks.opener, 0, text.index(STUB))
        written = re.match(".*?".join(map(re.escape, ["", STUB, *marks.closers])), text[start:], re.DOTALL)
        return written is not None and tool.description in text and dialect.parse(written[0], [tool]) == [call]
    except (Problem, ValueError):  # Some templates refuse a tool's message outright.
        return False
