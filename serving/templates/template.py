"""A model's own chat template, rendered so that content stays text."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
from jinja2.sandbox import SandboxedEnvironment

from inhouse.hardware.errors import Problem
from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.serving.chat import Effort
from inhouse.serving.templates.added_tokens import AddedTokens
from inhouse.serving.templates.repairs import REPAIRS, in_words
from inhouse.serving.wire import Json

SPLIT = "\udfff"
"""Marks where tokenising must break. Being a lone surrogate, it cannot stand in valid text."""
SWITCH = re.compile(r"""['"]/(\w+)['"] in """)
LEVELS: Mapping[Effort, Sequence[str]] = {
    "none": ("low",),
    "low": ("low",),
    "medium": ("medium",),
    "high": ("high", "xhigh"),
}
"""The words to try for each effort. Templates share none for "none", and Qwen3.8's has "xhigh" in place of "high"."""


class Markup(str):
    """Text of our own, in which added tokens count as such."""


@dataclass(frozen=True)
class Composed:
    """A message's content that is part `Markup` and part ordinary text."""

    parts: Sequence[str]


class _Split(str):
    """A string with a SPLIT in it, which survives where a template prints its dictionary in Python's notation."""

    def __repr__(self) -> str:
        escapes = re.compile(r"(\\\\)|\\udfff")
        return escapes.sub(lambda escape: escape[1] or SPLIT, super().__repr__())


class Unrenderable(Problem):
    """The template refuses these messages, though it renders others."""


class _Refusal(Exception):
    pass


class _Generation(jinja2.ext.Extension):
    """Transformers' tag around what a model is trained on. It changes nothing in the text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class ChatTemplate:
    def __init__(self, model: ModelFile) -> None:
        self._model = model
        if not model.template:
            raise self._problem("it has none")
        environment = SandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _Generation]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_raise, strftime_now=lambda layout: datetime.now().strftime(layout))
        try:
            self._template = environment.from_string(model.template)
        except jinja2.TemplateError as error:
            raise self._problem(str(error)) from error
        self._added = AddedTokens(model.added_tokens)
        # A template may search the content for a switch such as "/think", and would find it in the path "/thinking.py".
        switches = "|".join(SWITCH.findall(model.template)) or "(?!)"
        self._like_switch = re.compile(rf"/(?=(?:{switches})[./-]?\w)")

    def whole(self, messages: Sequence[Json], tools: Sequence[Json], effort: Effort = "medium") -> list[str]:
        """Return the prompt, as pieces that are tokenised apart. An added token inside content is split across two."""
        text = self._accepted(messages, tools, effort)
        if self._model.adds_bos and not text.startswith(self._model.bos):
            text = self._model.bos + text
        return text.split(SPLIT)

    def after(self, marks: Sequence[str], messages: Sequence[Json], effort: Effort) -> list[str]:
        """Return the pieces of the prompt that follow each of `marks` in turn, or none if one is missing."""
        text = self._accepted(messages, [], effort)
        for mark in marks:  # One that a dialect wrote into a message has been marked like any content.
            text = text.partition(mark if mark in text else self._marked(mark))[2]
        return text.split(SPLIT) if text else []

    def as_text(self, content: str) -> list[str]:
        """Split `content` into pieces in which no added token is recognised."""
        return str(self._marked(content)).split(SPLIT)

    def image_placeholder(self) -> str:
        """Return the text that the template writes for an image, or "" if it knows none."""
        before, after = ({"type": "text", "text": text} for text in ("Before0", "After0"))
        with contextlib.suppress(_Refusal):
            text = self._render([{"role": "user", "content": [before, {"type": "image"}, after]}], [], {})
            between = text.partition("Before0")[2].partition("After0")[0].strip()
            return between if any(token in between for token in self._added.tokens) else ""
        return ""

    def mentions(self, text: str) -> bool:
        """Return whether the template's source has `text` in it."""
        return text in self._model.template

    def is_token(self, text: str) -> bool:
        return text in self._added.tokens

    def ends_turn(self, text: str) -> bool:
        """Return whether `text` holds the token at which the model stops writing."""
        return bool(self._model.eos) and self._model.eos in text

    def _marked(self, value: Any) -> Any:
        """Return `value` with a SPLIT inside each added token in any of its strings."""
        if isinstance(value, Markup):
            return str(value)
        if isinstance(value, Composed):
            return "".join(map(self._marked, value.parts))
        if isinstance(value, str):
            text = self._added.broken(value.encode(errors="replace").decode(), SPLIT)
            text = self._like_switch.sub(f"/{SPLIT}", text)
            return _Split(text) if SPLIT in text else text
        if isinstance(value, Mapping):
            return {self._marked(key): self._marked(item) for key, item in value.items()}
        return [self._marked(item) for item in value] if isinstance(value, list | tuple) else value

    def _accepted(self, messages: Sequence[Json], tools: Sequence[Json], effort: Effort) -> str:
        """Render the conversation, repairing it step by step until the template accepts it."""
        messages = self._marked(messages)
        options = self._options[effort]
        try:
            return self._render(messages, self._marked(tools), options)
        except _Refusal as error:
            refusal = error
        # Some templates describe each schema in their own notation, and fail on one that they did not foresee.
        tools = self._marked([tool if self._accepts([tool], options) else in_words(tool) for tool in tools])
        for repair in REPAIRS:
            messages = repair(messages)
            with contextlib.suppress(_Refusal):
                return self._render(messages, tools, options)
        if not self._accepts([], options):
            raise self._problem(str(refusal)) from refusal
        raise Unrenderable(
            f"The model's chat template refuses these messages: {str(refusal).replace(SPLIT, '')[:300]}",
            "Change the messages as it says, or use another model.",
        ) from refusal

    @functools.cached_property
    def _options(self) -> dict[Effort, Json]:
        """Return the template's variables for each level of effort.

        Templates know different levels, and some raise at one that they do not.
        """
        options: dict[Effort, Json] = {}
        for effort, words in LEVELS.items():
            switch = {"enable_thinking": effort != "none"}
            levels = (switch | {"reasoning_effort": word} for word in words)
            options[effort] = next((level for level in levels if self._accepts([], level)), switch)
        return options

    def _accepts(self, tools: Sequence[Json], options: Json) -> bool:
        try:
            self._render([{"role": "user", "content": "?"}], tools, options)
        except _Refusal:
            return False
        return True

    def _render(self, messages: Sequence[Json], tools: Sequence[Json], options: Json) -> str:
        try:
            return self._template.render(
                messages=messages,
                add_generation_prompt=True,
                bos_token=self._model.bos,
                eos_token=self._model.eos,
                **options,
                **({"tools": tools} if tools else {}),
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise _Refusal(str(error)) from error

    def _problem(self, reason: str) -> Problem:
        return Problem(
            f"The chat template of {self._model.path} cannot be used: {reason}.",
            "Use an instruction-tuned model with a chat template, such as: --model smollm2-1.7b",
        )


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Return `value` as plain JSON.

    Jinja's own filter escapes for HTML, which no model was trained on, and which would hide a SPLIT.
    """
    return json.dumps(list(value) if isinstance(value, Iterator) else value, ensure_ascii=False, **options)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
