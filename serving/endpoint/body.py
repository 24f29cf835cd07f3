"""The body of a request. It has the fields of all the usual servers, less those that this one has refused."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby

from inhouse.serving.chat import Message, Request
from inhouse.serving.generation.thinking import BUDGETS, PACES, effort_of, most_tokens
from inhouse.serving.wire import Json, image_json, message_json, tool_json

BUDGET_FIELDS = ("thinking_budget_tokens", "thinking_token_budget")
"""The names of the budget for thinking in llama-server and in vLLM."""
EXTENSIONS = frozenset({"top_k", "min_p", "chat_template_kwargs", "reasoning", "reasoning_content", *BUDGET_FIELDS})
"""The fields that OpenAI's API does not have."""
OPTIONS = frozenset(
    {"reasoning_effort", "temperature", "top_p", "presence_penalty", "frequency_penalty", "seed", "stream_options"}
)
"""The fields that it has, and that a request can do without."""
OTHER_WORDS = {"thinking": "reasoning_effort", "effort": "reasoning_effort", "enable_thinking": "chat_template_kwargs"}
"""What servers call a field in a refusal, such as Ollama's "does not support thinking"."""
ABOUT_A_FIELD = re.compile(
    r"unknown|unrecogni|unsupported|not (supported|permitted|allowed)|unexpected|extra |additional prop", re.IGNORECASE
)


class BodyWriter:
    def __init__(self, model: str) -> None:
        self._model = model
        self.refused = frozenset[str]()
        self._reasoning_field = "reasoning_content"
        self._speed = 0.0

    def learn(self, refused: frozenset[str], reasoning_field: str, speed: float) -> None:
        """Keep what a reply has shown: what to leave out, what the server calls reasoning, and the tokens a second."""
        self.refused |= refused
        self._reasoning_field = reasoning_field or self._reasoning_field
        self._speed = speed or self._speed

    def body(self, request: Request, refused: frozenset[str]) -> Json:
        """Return the body without the `refused` fields.

        It has no limit of tokens, since some servers refuse one that is more than the context has free.
        """
        sampling = {name: value for name, value in asdict(request.sampling).items() if value is not None}
        for name in ("top_k", "presence_penalty", "frequency_penalty"):
            if not sampling[name]:
                del sampling[name]
        body: Json = {
            "model": self._model,
            "messages": [self._message(message, request, refused) for message in _shown_by_user(request.messages)],
            "stream": True,
            "stream_options": {"include_usage": True},
            **sampling,
            **self._thinking(request),
            **_tools(request),
        }
        if request.schema is not None:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": request.schema},
            }
        return {name: value for name, value in body.items() if name not in refused}

    def blamed(self, body: Json, answer: str) -> frozenset[str]:
        """Return the fields to leave out after a refusal: those that it names, or else the least usual ones.

        There are none if the refusal is about something else.
        """
        sent = {*body, *(name for message in body["messages"] for name in message)}
        words = set(re.findall(r"\w+", answer.lower()))
        named = words | {field for word, field in OTHER_WORDS.items() if word in words}
        if found := (EXTENSIONS | OPTIONS) & sent & named:
            return found
        if ABOUT_A_FIELD.search(answer):
            return EXTENSIONS & sent or OPTIONS & sent
        return frozenset()

    def _message(self, message: Message, request: Request, refused: frozenset[str]) -> Json:
        fields = message_json(message, arguments_as_text=True)
        if (reasoning := fields.pop("reasoning_content", "")) and self._reasoning_field not in refused:
            fields[self._reasoning_field] = reasoning
        if message.images:
            parts = [image_json(image, request.image_bytes(image)) for image in message.images]
            fields["content"] = [*parts, {"type": "text", "text": message.text}] if message.text else parts
        return fields

    def _thinking(self, request: Request) -> Json:
        effort = effort_of(request)
        fields: Json = {"reasoning_effort": effort, "chat_template_kwargs": {"enable_thinking": effort != "none"}}
        if effort == "none":
            return fields
        tokens = most_tokens(request)
        if request.is_paced and request.thinking_tokens is None:
            tokens = PACES[effort].tokens_at(self._speed) if self._speed else BUDGETS[effort]
        return fields | dict.fromkeys(BUDGET_FIELDS, tokens)


def encoded(value: object) -> bytes:
    """Return the value as JSON. A task or a file's name in it may hold bytes that are not text."""
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def _shown_by_user(messages: Sequence[Message]) -> Iterator[Message]:
    """Yield the messages with the images of results in a user's message after them, as OpenAI's API needs."""
    for are_results, group in groupby(messages, key=lambda message: message.role == "tool"):
        if not are_results:
            yield from group
            continue
        results = list(group)
        yield from (replace(result, images=()) for result in results)
        if images := tuple(image for result in results for image in result.images):
            yield Message("user", "These are the images in the results above.", images=images)


def _tools(request: Request) -> Json:
    if not request.tools:
        return {}
    shown = {tool.name for tool in request.tools}  # A server lets a model call only what it is sent.
    tools = (*request.tools, *(tool for tool in request.callable if tool.name not in shown))
    choice = "auto" if request.callable else "none"
    return {"tools": [tool_json(tool) for tool in tools], "tool_choice": "required" if request.must_call else choice}
