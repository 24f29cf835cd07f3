"""The tactic for a function without a body. The reply is begun for the model, so each try costs only the body."""

import re
import sys
from dataclasses import replace

from inhouse.agent.aids import brief
from inhouse.agent.aids.source.splice import Lines, flush_left
from inhouse.agent.aids.source.stubs import placeholder_in
from inhouse.agent.aids.strategies.rewrite import SHOWING_OFF, Rewrite
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.serving.chat import Request

BODY_TOKENS = 320
PAST_THE_BODY = (*SHOWING_OFF, "\n#", "\n//", "\nassert ", "\ndef check", "\nclass Test", "\nimport unittest")


class Fill(Rewrite):
    def request(self, conversation: ModelView) -> Request:
        definition = flush_left(self.excerpt.lines[self.excerpt.shown])
        begun = "\n".join(definition[: placeholder_in(definition)]).rstrip()
        return replace(super().request(conversation), begun=begun, stop=PAST_THE_BODY, max_tokens=BODY_TOKENS)

    def after_failure(self, verdict: Checked) -> None:
        if verdict.status is None:  # It may pass with more time.
            self.tried.clear()

    def _written(self, text: str) -> Lines:
        """The model had no room for imports."""
        lines, file = super()._written(text), "\n".join(self.excerpt.lines)
        used = re.findall(r"(?<![\w.])(\w+)\.\w+\(", text) if self._language == "python" else []
        modules = (name for name in dict.fromkeys(used) if name in sys.stdlib_module_names)
        unbound = (name for name in modules if not re.search(_binding(name), f"{file}\n{text}"))
        return [*(f"import {name}" for name in unbound), *lines]

    def _question(self, failure: Checked | None) -> str:
        """Without the function, which begins the reply. Shown twice, it is read twice and its stub is guessed ahead.

        That a function without a body fails says nothing.
        """
        lines, place, task = self.excerpt.lines, self.excerpt.shown, self.situation.job.task
        rest = "\n".join([*lines[: place.start], *lines[place.stop :]]).strip()
        is_shown = rest and len(rest) <= brief.FILE_CHARACTERS
        return f"{brief.fenced(self.excerpt.path, rest, self._language)}\n\n{task}" if is_shown else task


def _binding(name: str) -> str:
    return rf"(?m)^\s*(from \S+ )?import .*\b{name}\b|\b{name} *=|\b(def|for) .*\b{name}\b(?!\.)"
