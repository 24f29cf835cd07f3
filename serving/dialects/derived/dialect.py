"""The dialect of a template that renders calls. It is used only if it reads those calls back correctly."""

import contextlib
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects.common.marks import NAME, Marks
from inhouse.serving.dialects.derived.analysis import call_form, with_slots
from inhouse.serving.dialects.derived.form import CallForm
from inhouse.serving.dialects.derived.patterns import TAG, atoms, leading_tag
from inhouse.serving.dialects.derived.presentation import AsJsonText, Presentation
from inhouse.serving.dialects.derived.probe import (
    ANSWER,
    DESCRIPTION,
    FIRST,
    OTHER_VALUES,
    SECOND,
    SYSTEM,
    TOOLS,
    VALUE,
    Probe,
    exchange,
)
from inhouse.serving.dialects.derived.reply_marks import after_empty_thought, reply_marks
from inhouse.serving.grammar.gbnf import Grammar
from inhouse.serving.templates.template import ChatTemplate
from inhouse.serving.wire import Json

Present = Callable[[Sequence[Message], Sequence[Tool]], tuple[list[Json], list[Json]]]
AWKWARD_VALUES = {"probe0": "a \"b\" <c> & 'd' \\n\n\té", "probe4": [{"key": None}, "e", False]}
AWKWARD = Call(FIRST.name, OTHER_VALUES | AWKWARD_VALUES)
EMPTY = Call(FIRST.name, {})
EXAMPLE = Call("tool_name", {"argument": "value"})


@dataclass(frozen=True)
class DerivedDialect:
    form: CallForm
    MARKS: Marks
    presenter: Present

    def present(self, messages: Sequence[Message], tools: Sequence[Tool]) -> tuple[list[Json], list[Json]]:
        return self.presenter(messages, tools)

    def calls(self, rules: Grammar, tools: Sequence[Tool], parallel: bool, must_call: bool) -> str:
        return self.form.calls(rules, tools, parallel)

    def parse(self, text: str, tools: Sequence[Tool]) -> list[Call]:
        return self.form.parse(text, tools)


def rendered_dialect(template: ChatTemplate) -> DerivedDialect | None:
    """Return the dialect of the calls that `template` renders, or None if none can be derived."""
    ways = itertools.product((False, True), (False, True), get_args(AsJsonText))
    for named_ids, calls_without_content, as_json_text in ways:
        with contextlib.suppress(Problem, ValueError):
            return _derived(Probe(template, Presentation(as_json_text, calls_without_content, named_ids)))
    return None


def _derived(probe: Probe) -> DerivedDialect:
    """Return the dialect that the probe shows. Raise ValueError if it shows none, or one that misreads a call."""
    turn = probe.calls(FIRST)
    if VALUE not in turn:
        raise ValueError("the template renders no call")
    if probe.presentation.calls_without_content and "None" in turn:
        raise ValueError("the template prints the missing content")
    marks, start = reply_marks(probe)
    reply = after_empty_thought(turn.removeprefix(start), marks)
    answer = probe.answer()
    end_of_answer = leading_tag(answer.partition(ANSWER)[2])
    if header := marks.header:
        opener = _first_new_mark(with_slots(reply), answer + marks.think + marks.closing)
        lead = with_slots(reply.partition(opener)[0])
        leads = (lead, lead.removeprefix(header.of_answer + header.after_answer))
        marks = replace(marks, header=replace(header, of_call=leads))
    else:
        opener = _opener(with_slots(reply.lstrip()))
        if opener == end_of_answer or probe.template.ends_turn(opener):
            raise ValueError("the calls begin as an answer ends")
    form = call_form(probe, opener)
    if probe.template.ends_turn(form.last_tag) or (form.last_tag == end_of_answer and not marks.header):
        form = replace(form, last_tag="")
    marks = form.marks(marks)
    if not all(_reads_back(probe, form, [call]) for call in (AWKWARD, EMPTY)):
        raise ValueError("a call is misread")
    if form.separator is not None and not _reads_back(probe, form, [AWKWARD, EMPTY, SECOND]):
        form = replace(form, separator=None)
    whole = probe.whole(*exchange([FIRST]))
    presentation = replace(
        probe.presentation,
        named_ids=form.has_named_ids,
        one_call=form.separator is None,
        drops_system=SYSTEM not in whole,
        example="" if DESCRIPTION in probe.whole() else _example(probe, form),
    )
    return DerivedDialect(form, marks, presentation.present)


def _opener(reply: str) -> str:
    """Return the tag that begins `reply`, or as much of it as precedes the tool's name, or else the first atom."""
    unfinished_tag = re.match(f"<[^<>\n{NAME}]+(?={NAME})", reply)
    opener = unfinished_tag[0] if unfinished_tag else "".join(atoms(reply)[:1])
    if opener in ("", NAME):
        raise ValueError("nothing sets a call apart from an answer")
    return opener


def _first_new_mark(reply: str, known: str) -> str:
    """Return the first tag in `reply`, or tag with the word after it, that does not stand in `known`."""
    for found in re.finditer(rf"({TAG.pattern})\w*", reply):
        for mark in (found[1], found[0]):
            if mark not in known:
                return mark
    raise ValueError("nothing sets a call apart from an answer")


def _reads_back(probe: Probe, form: CallForm, calls: list[Call]) -> bool:
    """Return whether `form` parses what the template renders for `calls` back into the same calls."""
    text = probe.calls(*calls)
    return form.read(text[text.index(form.opener) :], TOOLS)[0] == calls


def _example(probe: Probe, form: CallForm) -> str:
    """Return a call as the template renders it, to show to the model."""
    text = probe.calls(EXAMPLE)
    text = text[text.index(form.opener) :]
    text = text[: form.read(text, TOOLS)[1]]
    return text if text.endswith(form.last_tag) else text + form.last_tag
