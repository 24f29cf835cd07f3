"""A reply as the Responses API gives it: items that are opened, filled and closed."""

import itertools
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping

from inhouse.runtime.api.call_stream import CallPiece, CallStream, as_json
from inhouse.runtime.api.delivery import Event
from inhouse.runtime.api.errors import Refusal
from inhouse.serving.chat import Call, Delta, Reply
from inhouse.serving.generation.call_drafts import CallDraft
from inhouse.serving.wire import Json

FREEFORM = "input"
"""The one argument of the function that the model is shown in place of a freeform tool."""
CALL_ITEMS = {"function": "function_call", "custom": "custom_tool_call"}
ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
"""The field in which each kind of call has its arguments."""


class ResponseWriter:
    def __init__(self, settings: Json, names: Mapping[str, Json]) -> None:
        """`names` gives each tool's type, own name and namespace."""
        head = {"id": _id("resp"), "object": "response", "created_at": int(time.time()), "store": False}
        self._head = head | {"tools": [], "tool_choice": "auto", "error": None, "incomplete_details": None} | settings
        self._names = names
        self._numbers = itertools.count()
        self._done: list[Json] = []
        self._open: Json = {}
        self._text = ""
        self._calls = CallStream(self._arguments)

    def whole(self, reply: Reply) -> Json:
        deltas = Delta(reply.message.reasoning, thinking=True), Delta(reply.message.text)
        *_, last = itertools.chain(*(self.delta(delta) for delta in deltas if delta.text), self.end(reply))
        return dict(last["response"])

    def start(self) -> Iterator[Event]:
        for kind in ("created", "in_progress"):
            yield self._event(kind, response=self._response("in_progress"))

    def delta(self, delta: Delta) -> Iterator[Json]:
        kind = "reasoning" if delta.thinking else "message"
        if self._open.get("type") != kind:
            # Text follows a call that is still open only if the model has taken that call back.
            yield from self._close("incomplete" if self._open.get("type") in ARGUMENTS else "completed")
            more: Json = {"summary": []} if delta.thinking else {"role": "assistant"}
            yield self._begin({"id": _id("rs" if delta.thinking else "msg"), "type": kind, "content": [], **more})
            yield self._inside("content_part.added", content_index=0, part=self._part())
        self._text += delta.text
        yield self._inside(f"{self._part()['type']}.delta", content_index=0, delta=delta.text, logprobs=[])

    def draft(self, draft: CallDraft) -> Iterator[Json]:
        return self._call_events(self._calls.drafted(draft))

    def alive(self) -> Iterator[Json]:
        yield self._event("in_progress", response=self._response("in_progress"))

    def end(self, reply: Reply) -> Iterator[Json]:
        status = "incomplete" if reply.fault else "completed"
        usage = reply.usage
        yield from self._call_events(self._calls.finished(reply))
        yield from self._close(status)
        counts = {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
            "output_tokens": usage.generated,
            "output_tokens_details": {"reasoning_tokens": usage.thinking},
            "total_tokens": usage.total,
        }
        why = {"reason": "max_output_tokens"} if reply.fault else None
        yield self._event(status, response=self._response(status, usage=counts, incomplete_details=why))

    def failure(self, refusal: Refusal) -> Iterator[Event]:
        code = "rate_limit_exceeded" if refusal.status == 429 else "server_error"
        error = {"code": refusal.code if refusal.code == "context_length_exceeded" else code, "message": str(refusal)}
        yield self._event("failed", response=self._response("failed", error=error))

    def _arguments(self, call: Call) -> str:
        return call.arguments[FREEFORM] if self._names[call.name]["type"] == "custom" else as_json(call)

    def _call_events(self, pieces: Iterable[CallPiece]) -> Iterator[Json]:
        for piece in pieces:
            if piece.is_first:
                yield from self._close("completed")
                tool = self._names[piece.call.name]
                kind = CALL_ITEMS[tool["type"]]
                yield self._begin(tool | {"id": _id("fc"), "type": kind, "call_id": piece.call.id, ARGUMENTS[kind]: ""})
            kind = self._open["type"]
            self._text += piece.text
            yield self._inside(f"{kind}_{ARGUMENTS[kind]}.delta", delta=piece.text)

    def _begin(self, item: Json) -> Json:
        self._open = item | {"status": "in_progress"}
        self._text = ""
        return self._event("output_item.added", output_index=len(self._done), item=self._open)

    def _close(self, status: str) -> Iterator[Json]:
        kind = self._open.get("type")
        if kind in ARGUMENTS:
            if status == "completed":  # A client runs any call that it is told is done.
                arguments = {ARGUMENTS[kind]: self._text}
                yield self._inside(f"{kind}_{ARGUMENTS[kind]}.done", name=self._open["name"], **arguments)
                yield self._finish(status=status, **arguments)
        elif kind:
            part = self._part()
            yield self._inside(f"{part['type']}.done", content_index=0, text=self._text, logprobs=[])
            yield self._inside("content_part.done", content_index=0, part=part)
            yield self._finish(status=status, content=[part])

    def _finish(self, **fields: object) -> Json:
        self._done.append(self._open | fields)
        self._open = {}
        return self._event("output_item.done", output_index=len(self._done) - 1, item=self._done[-1])

    def _part(self) -> Json:
        if self._open["type"] == "reasoning":
            return {"type": "reasoning_text", "text": self._text}
        return {"type": "output_text", "text": self._text, "annotations": []}

    def _inside(self, kind: str, **fields: object) -> Json:
        return self._event(kind, item_id=self._open["id"], output_index=len(self._done), **fields)

    def _event(self, kind: str, **fields: object) -> Json:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}

    def _response(self, status: str, **fields: object) -> Json:
        return {**self._head, "status": status, "output": list(self._done), **fields}


def _id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"
