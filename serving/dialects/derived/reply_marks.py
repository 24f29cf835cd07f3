"""Deriving the marks around a model's thought and around its answer."""

import re
from dataclasses import replace

from inhouse.serving.dialects.common.marks import Header, Marks
from inhouse.serving.dialects.derived.patterns import TAG, common_start, leading_tag
from inhouse.serving.dialects.derived.probe import ANSWER, THOUGHT, Probe
from inhouse.serving.templates.template import ChatTemplate

USUAL = (Marks(), Marks(think="[THINK]", end_think="[/THINK]", closing="[/THINK]", quotable=False))
"""The marks of the models whose templates render no thought."""
PAIRED_TAGS = re.compile(rf"(<([\w:|]+)>)\s*{THOUGHT}\s*(</\2>)")
LAST_MARK = re.compile(rf"(?:(?:{TAG.pattern})\w+)?(?:{TAG.pattern})$")


def reply_marks(probe: Probe) -> tuple[Marks, str]:
    """Return the marks of thoughts and answers, and what the template renders before the model begins to write."""
    prompt = probe.prompt()
    before_answer, _, after_answer = probe.answer().partition(ANSWER)
    marks = _thought_marks(probe, prompt, before_answer)
    start = re.sub(rf"{re.escape(marks.think)}\s*(?:{re.escape(marks.end_think)}\s*)?$", "", prompt)
    if not before_answer.startswith(start):  # The template introduces a past reply otherwise than a new one.
        return marks, before_answer
    header = after_empty_thought(before_answer.removeprefix(start), replace(marks, closing=marks.end_think))
    if not TAG.search(header):
        return marks, start
    closing = marks.closing.removesuffix(header)
    end_answer = leading_tag(after_answer) or marks.end_think
    # A closing with more than the thought's end also begins the next message.
    after = end_answer if closing == marks.end_think else closing
    return replace(marks, closing=closing, quotable=False, header=Header(header, header, end_answer, after)), start


def after_empty_thought(reply: str, marks: Marks) -> str:
    """Return `reply` without the empty thought and the line breaks that a template may put at its start."""
    ends = "|".join(re.escape(end) for end in (marks.closing.strip(), marks.end_think))
    return re.sub(rf"^\s*(?:{re.escape(marks.think)})?\s*(?:{ends})", "", reply).lstrip("\n")


def _thought_marks(probe: Probe, prompt: str, before_answer: str) -> Marks:
    text = probe.thought()
    before, is_shown, after = text.partition(THOUGHT)
    if tags := PAIRED_TAGS.search(text):
        think = tags[1]
    else:
        shared = common_start(common_start(prompt, before_answer), before)
        last_mark = LAST_MARK.search(shared)
        think = before.removeprefix(shared).strip("\n") or prompt.removeprefix(shared).strip("\n")
        think = think or (last_mark[0] if last_mark else "")
    end_think = leading_tag(after)
    if not (is_shown and think and end_think):
        return usual_marks(probe.template)
    closing = after.partition(ANSWER)[0] if ANSWER in after else end_think
    return Marks(think=think, end_think=end_think, closing=closing, quotable=think.startswith("<"))


def usual_marks(template: ChatTemplate) -> Marks:
    """Return the usual marks of a thought that the template or the vocabulary mentions."""
    mentioned = (marks for marks in USUAL if template.mentions(marks.think))
    in_vocabulary = (marks for marks in USUAL if template.is_token(marks.think))
    return next(mentioned, None) or next(in_vocabulary, USUAL[0])
