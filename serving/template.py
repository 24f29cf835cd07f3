"""A model's own chat template, rendered so that content stays text."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from inhouse.hardware.errors import Problem
from inhouse.models.gguf_file import ModelFile
from inhouse.serving.wire import Json

SPLIT = "\udfff"
"""Marks where tokenising must break. Being a lone surrogate, it cannot stand in valid text."""
STUB_REPLY = "\udffe"
PLAINEST = [{"role": "user", "content": "?"}]


class Unrenderable(Problem):
    """The template refuses these messages, though it renders others."""


class ChatTemplate:
    def __init__(self, model: ModelFile) -> None:
        self._model = model
        if not model.template:
            raise self._problem("it has none")
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_raise, strftime_now=lambda layout: datetime.now().strftime(layout))
        try:
            self._template = environment.from_string(model.template)
        except jinja2.TemplateError as error:
            raise self._problem(str(error)) from error
        tokens = [token for token in model.added_tokens if len(token.strip()) > 1]
        inside = "|".join(f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in tokens)
        self._added_token_start = re.compile(inside or "(?!)")

    def whole(self, messages: Sequence[Json], tools: Sequence[Json]) -> list[str]:
        """The prompt, as pieces that are tokenised apart: an added token inside content lies across two."""
        try:
            text = self._render(self._marked(messages), self._marked(tools))
        except Problem:
            match messages:  # Some templates have no system role.
                case [{"role": "system", "content": system}, {"role": "user", "content": user}, *rest]:
                    return self.whole([{"role": "user", "content": f"{system}\n\n{user}"}, *rest], tools)
            raise
        if self._model.adds_bos and not text.startswith(self._model.bos):
            text = self._model.bos + text
        return text.split(SPLIT)

    def after_reply(self, messages: Sequence[Json]) -> list[str]:
        """What follows the model's last token once `messages` arrive.

        They are rendered behind a stub history, because some templates rewrite old turns at each new one.
        """
        stub = [{"role": "user", "content": "?"}, {"role": "assistant", "content": STUB_REPLY}]
        return self._render([*stub, *self._marked(messages)], []).partition(STUB_REPLY)[2].split(SPLIT)

    def as_text(self, content: str) -> list[str]:
        """Pieces in which no added token counts."""
        return str(self._marked(content)).split(SPLIT)

    def _marked(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._added_token_start.sub(rf"\g<0>{SPLIT}", value.encode(errors="replace").decode())
        if isinstance(value, Mapping):
            return {self._marked(key): self._marked(item) for key, item in value.items()}
        return [self._marked(item) for item in value] if isinstance(value, list | tuple) else value

    def _render(self, messages: Sequence[Json], tools: Sequence[Json]) -> str:
        try:
            return self._template.render(
                messages=messages,
                add_generation_prompt=True,
                bos_token=self._model.bos,
                eos_token=self._model.eos,
                **({"tools": tools} if tools else {}),
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            if messages == PLAINEST and not tools:
                raise self._problem(str(error)) from error
            self._render(PLAINEST, [])  # If this fails too, the messages are not to blame.
            raise Unrenderable(
                f"The model's chat template refuses these messages: {str(error)[:300]}",
                "Change the messages as it says, or use another model.",
            ) from error

    def _problem(self, reason: str) -> Problem:
        return Problem(
            f"The chat template of {self._model.path} cannot be used: {reason}.",
            "Use an instruction-tuned model with a chat template, such as: --model smollm2-1.7b",
        )


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML, which no model was trained on. Escaping would also hide a SPLIT."""
    return json.dumps(value, ensure_ascii=False, **options)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
