"""The strategy for a function without a body. The reply is begun for the model, so a try costs only the body."""

import re
import sys
from dataclasses import replace

from inhouse.agent.aids import brief
from inhouse.agent.aids.source.splice import Lines, flush_left
from inhouse.agent.aids.source.stubs import placeholder_in
from inhouse.agent.aids.strategies.rewrite import USAGE_EXAMPLES, Rewrite
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.serving.chat import Request

BODY_TOKENS = 320
PAST_THE_BODY = (*USAGE_EXAMPLES, "\n#", "\n//", "\nassert ", "\ndef check", "\nclass Test", "\nimport unittest")


class Fill(Rewrite):
    def request(self, conversation: ModelView) -> Request:
        definition = flush_left(self.excerpt.lines[self.excerpt.shown])
        begun = "\n".join(definition[: placeholder_in(definition)]).rstrip()
        return replace(super().request(conversation), begun=begun, stop=PAST_THE_BODY, max_tokens=BODY_TOKENS)

    def after_failure(self, verdict: Checked) -> None:
        if verdict.status is None:  # It may pass with more time.
            self.tried.clear()

    def _written(self, text: str) -> Lines:
        """Return the model's lines with the imports that they need, for which it had no room."""
        lines = super()._written(text)
        file = "\n".join(self.excerpt.lines)
        used = re.findall(r"(?<![\w.])(\w+)\.\w+\(", text) if self._language == "python" else []
        modules = (name for name in dict.fromkeys(used) if name in sys.stdlib_module_names)
        unbound = (name for name in modules if not re.search(_binding(name), f"{file}\n{text}"))
        return [*(f"import {name}" for name in unbound), *lines]

    def _question(self, failure: Checked | None) -> str:
        """Return the task and the file, without the function, which begins the reply.

        Shown twice, it would be read twice and its stub guessed ahead. The failure of a stub says nothing.
        """
        lines = self.excerpt.lines
        place = self.excerpt.shown
        task = self.situation.task.text
        rest = "\n".join([*lines[: place.start], *lines[place.stop :]]).strip()
        is_shown = rest and len(rest) <= brief.FILE_CHARACTERS
        return f"{brief.fenced(self.excerpt.path, rest, self._language)}\n\n{task}" if is_shown else task


def _binding(name: str) -> str:
    return rf"(?m)^\s*(from \S+ )?import .*\b{name}\b|\b{name} *=|\b(def|for) .*\b{name}\b(?!\.)"
