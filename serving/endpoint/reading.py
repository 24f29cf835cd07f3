"""Putting a reply together from a server's events."""

import json
import time
from collections.abc import AsyncIterator
from dataclasses import replace

import httpx2

from inhouse.serving.chat import Call, Delta, Message, Reply, Request, Usage
from inhouse.serving.endpoint import failures
from inhouse.serving.endpoint.inline_thought import ThoughtSplitter, split_unopened
from inhouse.serving.endpoint.text_calls import split_calls
from inhouse.serving.generation.thinking import PACES
from inhouse.serving.generation.validation import MALFORMED, validated
from inhouse.serving.wire import Json, server_events

CALL_REPORT_INTERVAL = 8
"""How many events pass between two reports that calls are being written."""
ENOUGH_TO_TIME = 32
LONGEST_THOUGHT = PACES["high"].most
"""A server may ignore the budget for thinking. Only a thought that is longer than any budget is then cut off."""


class ReplyReader:
    """Reads one reply. Until the server gives its own count, each event counts as a token."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._splitter = ThoughtSplitter()
        self._text = ""
        self._reasoning = ""
        self._calls: list[Json] = []
        self._finish_reason = ""
        self._counted: Usage | None = None
        self._events = 0
        self._thought_events = 0
        self._first_event_at = 0.0
        self.reasoning_field = ""
        """What the server has called the reasoning, if it has sent any."""
        self.speed = 0.0
        """The tokens a second, if the reply was long enough to tell."""

    @property
    def has_begun(self) -> bool:
        return bool(self._events)

    @property
    def is_too_long(self) -> bool:
        answer_events = self._events - self._thought_events
        is_over = answer_events > self._request.max_tokens or self._thought_events > LONGEST_THOUGHT
        return is_over and not self._finish_reason

    @property
    def usage(self) -> Usage:
        counted = self._counted or Usage()
        return replace(counted, generated=counted.generated or self._events)

    @property
    def message(self) -> Message:
        reasoning, text = (self._reasoning, self._text) if self._reasoning else split_unopened(self._text)
        return Message("assistant", text.strip(), reasoning=reasoning.strip())

    @property
    def call_text(self) -> str:
        return "\n".join(f"{parts['name']} {parts['arguments']}" for parts in self._calls)

    def feed(self, event: Json) -> list[Delta]:
        """Take in an event, and return what it adds to the reply."""
        self._events += 1
        self._first_event_at = self._first_event_at or time.monotonic()
        if usage := event.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            new = (usage.get("prompt_tokens") or 0) - cached
            self._counted = Usage(cached, new, int(usage.get("completion_tokens") or 0))
        deltas = []
        for choice in event.get("choices") or ():
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            deltas += self._read(choice.get("delta") or choice.get("message") or {})
        if any(delta.thinking for delta in deltas):
            self._thought_events += 1
        deltas = self._kept(deltas)
        if self._calls and self._events % CALL_REPORT_INTERVAL == 0:
            deltas.append(Delta("", calling=self._events, call_text=self.call_text))
        return deltas

    def finish(self) -> list[Delta]:
        """Return the last of the text. Raise ReadError if the stream has ended before the reply did."""
        if not (self._finish_reason or self.is_too_long):
            raise httpx2.ReadError("the reply ended early")
        seconds = time.monotonic() - self._first_event_at
        if self._events >= ENOUGH_TO_TIME and seconds:
            self.speed = self.usage.generated / seconds
        return self._kept(self._splitter.finish())

    def reply(self) -> Reply:
        request = self._request
        message = self.message
        is_cut_off = self._finish_reason == "length" or self.is_too_long
        if self._calls or is_cut_off or not request.tools or request.schema is not None:
            return validated(request, message, lambda: list(map(_call, self._calls)), self.usage, is_cut_off)
        try:
            words, calls = split_calls(message.text, request.callable)
        except (ValueError, RecursionError) as error:
            return Reply(message, self.usage, f"{MALFORMED}: {str(error)[:300]}")
        reply = validated(request, replace(message, text=words), lambda: calls, self.usage, False)
        return replace(reply, message=message) if reply.fault else reply

    def _read(self, fields: Json) -> list[Delta]:
        deltas = []
        for name in ("reasoning_content", "reasoning"):
            if piece := fields.get(name):
                self.reasoning_field = name
                deltas.append(Delta(piece, thinking=True))
                break
        if piece := fields.get("content"):
            deltas += self._splitter.feed(piece)
        _gather(fields.get("tool_calls") or [], self._calls)
        return deltas

    def _kept(self, deltas: list[Delta]) -> list[Delta]:
        """Add the deltas to the reply, and return those that have any text."""
        for delta in deltas:
            if delta.thinking:
                self._reasoning += delta.text
            else:
                self._text += delta.text
        return [delta for delta in deltas if delta.text]


async def events_of(response: httpx2.Response) -> AsyncIterator[Json]:
    """Yield a response's events, and raise an error that is among them."""
    await failures.raise_for_status(response)
    if "json" in response.headers.get("content-type", ""):  # A server that does not stream.
        yield _checked(json.loads(await response.aread()), response)
        return
    async for event in server_events(response):
        yield _checked(event, response)


def _checked(event: Json, response: httpx2.Response) -> Json:
    if error := event.get("error"):
        code = error.get("code") if isinstance(error, dict) else None
        raise failures.failure(response, code if isinstance(code, int) else 0, json.dumps(error))
    return event


def _gather(fragments: list[Json], calls: list[Json]) -> None:
    """Add a stream's fragments of tool calls to `calls`.

    Some servers give no index, and some give every call the same one. Then only a name and an id start a new call.
    """
    for fragment in fragments:
        function = fragment.get("function") or {}
        index = fragment.get("index")
        name = function.get("name")
        call_id = fragment.get("id")
        arguments = function.get("arguments")
        parts = next((parts for parts in reversed(calls) if parts["index"] == index), None)
        has_new_id = parts is not None and call_id != parts["id"]
        may_be_another = has_new_id if call_id else index is None
        if parts is None or (name and parts["name"] and may_be_another):
            parts = {"index": index, "id": "", "name": "", "arguments": ""}
            calls.append(parts)
        parts["id"] = call_id or parts["id"]
        parts["name"] = name or parts["name"]
        parts["arguments"] += json.dumps(arguments) if isinstance(arguments, dict) else arguments or ""


def _call(parts: Json) -> Call:
    call = Call(parts["name"], json.loads(parts["arguments"] or "{}"))
    return replace(call, id=parts["id"] or call.id)
