"""Thought that a server leaves in a reply's text, between <think> tags."""

import re
from typing import Literal

from inhouse.serving.chat import Delta

OPENER = "<think>"
CLOSER = "</think>"
LONE_CLOSER = re.compile(rf"^{CLOSER}|(?<![ `]){CLOSER}|{CLOSER}$", re.MULTILINE)
QUOTING = re.compile(rf"{OPENER}|^<tool_call>|^<function=|\A\s*[\[{{]", re.MULTILINE)
"""After one of these, a closer is part of an explanation or of a call's arguments."""


class ThoughtSplitter:
    """Sorts the pieces of a text into thought and answer, as they arrive."""

    def __init__(self) -> None:
        self._part: Literal["start", "thought", "answer"] = "start"
        self._held = ""
        """The end of the text, which may turn out to be the start of a tag."""

    def feed(self, piece: str) -> list[Delta]:
        self._held += piece
        if self._part == "start":
            begun = self._held.lstrip()
            if begun.startswith(OPENER):
                self._part = "thought"
                self._held = begun.removeprefix(OPENER)
            elif OPENER.startswith(begun):
                return []
            else:
                self._part = "answer"
        if self._part == "answer":
            return self.finish()
        thought, closer, answer = self._held.partition(CLOSER)
        if closer:
            self._part = "answer"
            self._held = answer
            return [Delta(thought, thinking=True), *self.finish()]
        sure = max(0, len(thought) - len(CLOSER))
        self._held = thought[sure:]
        return [Delta(thought[:sure], thinking=True)]

    def finish(self) -> list[Delta]:
        """Return what has been held back."""
        rest = self._held
        self._held = ""
        return [Delta(rest, thinking=self._part == "thought")]


def split_unopened(text: str) -> tuple[str, str]:
    """Return the thought and the answer in a text whose thought the model's template had already opened."""
    closer = LONE_CLOSER.search(text)
    if not closer:
        return "", text
    thought = text[: closer.start()]
    if QUOTING.search(thought) or thought.count("```") % 2:
        return "", text
    return thought, text[closer.end() :]
