"""The dialect of a template that shows how to write a call but renders no past ones, as SmolLM3's does.

Such a model was trained with its calls and their results in the text of the messages.
"""

import json
import re
from collections.abc import Sequence
from functools import partial

from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Message, Tool
from inhouse.serving.dialects.derived.dialect import DerivedDialect
from inhouse.serving.dialects.derived.form import CallForm, spelling
from inhouse.serving.dialects.derived.patterns import TAG
from inhouse.serving.dialects.derived.presentation import Presentation
from inhouse.serving.dialects.derived.probe import DESCRIPTION, Probe
from inhouse.serving.dialects.derived.reply_marks import usual_marks
from inhouse.serving.templates.template import ChatTemplate, Composed, Markup
from inhouse.serving.wire import Json, tool_json

INSTRUCTION = re.compile(
    rf'({TAG.pattern})(\s*)\{{"name":[^\n{{}}]*"(arguments|parameters|args)":[^\n]*\}}(\s*(?:{TAG.pattern}))'
)
"""Matches an example of a call as a JSON object between two tags."""


def instructed_dialect(template: ChatTemplate) -> DerivedDialect | None:
    """Return the dialect of the example that `template` shows with the tools, or None if it shows none."""
    try:
        prompt = Probe(template, Presentation()).whole()
    except Problem:
        return None
    example = INSTRUCTION.search(prompt)
    if not example or DESCRIPTION not in prompt or example[0].count("probe_"):
        return None
    opener, space, key, closer = example.groups()
    before_name = f'{space}{{"name": "'
    form = CallForm(
        opener, before_name, f'", "{key}": ', after_arguments="}" + closer, separator=f"\n{opener}{before_name}"
    )
    return DerivedDialect(form, form.marks(usual_marks(template)), partial(_present, form))


def _present(form: CallForm, messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
    """Return the messages with calls and results in their text. Results in a row become one message of the user's."""
    turns: list[tuple[str, list[str]]] = []
    for message in messages:
        if message.role != "tool" or not turns or turns[-1][0] != "tool":
            turns.append((message.role, []))
        parts = turns[-1][1]
        if message.role == "tool":
            _add_line(parts, Markup("<tool_response>\n"), message.text, Markup("\n</tool_response>"))
        elif message.text:
            parts.append(message.text)
        for call in message.calls:
            inside = spelling(call.name) + form.after_name + json.dumps(call.arguments, ensure_ascii=False)
            _add_line(parts, Markup(form.opener + form.before_name), inside, Markup(form.after_arguments))
    shown = [{"role": "user" if role == "tool" else role, "content": Composed(parts)} for role, parts in turns]
    return shown, [tool_json(tool) for tool in tools]


def _add_line(parts: list[str], *line: str) -> None:
    if parts:
        parts.append("\n")
    parts += line
