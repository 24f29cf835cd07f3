"""A reply as Anthropic's API gives it: a message of blocks."""

import uuid
from collections.abc import Iterable, Iterator

from inhouse.runtime.api.call_stream import CallPiece, CallStream
from inhouse.runtime.api.errors import Refusal
from inhouse.serving.chat import Call, Delta, Reply, Usage
from inhouse.serving.generation.call_drafts import CallDraft
from inhouse.serving.wire import Json


class MessageWriter:
    def __init__(self, model: str, *, shows_thinking: bool) -> None:
        """Thinking is shown only on request, since other clients take the first block for the text."""
        self._head = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model}
        self._shows_thinking = shows_thinking
        self._index = -1
        self._open = ""
        self._calls = CallStream()

    def whole(self, reply: Reply) -> Json:
        thought = reply.message.reasoning if self._shows_thinking else ""
        text = reply.message.text
        blocks = [_block(kind, part) for kind, part in (("thinking", thought), ("text", text)) if part]
        content = [*blocks, *map(_use, reply.message.calls)]
        return {**self._head, "content": content, **_stop(reply), "usage": _usage(reply.usage)}

    def start(self) -> Iterator[Json]:
        empty: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": _usage(Usage())}
        yield {"type": "message_start", "message": self._head | empty}

    def delta(self, delta: Delta) -> Iterator[Json]:
        kind = "thinking" if delta.thinking else "text"
        if delta.thinking and not self._shows_thinking:
            return
        if kind != self._open:
            yield from self._begin(_block(kind, ""))
        yield self._fill({"type": f"{kind}_delta", kind: delta.text})

    def draft(self, draft: CallDraft) -> Iterator[Json]:
        return self._uses(self._calls.drafted(draft))

    def alive(self) -> Iterator[Json]:
        """Yield an empty delta, in the block that is open or else in the one that is likely to come first."""
        if self._open == "tool_use":
            yield self._fill({"type": "input_json_delta", "partial_json": ""})
        else:
            yield from self.delta(Delta("", thinking=self._shows_thinking and self._open != "text"))

    def end(self, reply: Reply) -> Iterator[Json]:
        yield from self._uses(self._calls.finished(reply))
        yield from self._close()
        yield {"type": "message_delta", "delta": _stop(reply), "usage": _usage(reply.usage)}
        yield {"type": "message_stop"}

    def failure(self, refusal: Refusal) -> Iterator[Json]:
        yield refusal.body("/v1/messages")

    def _uses(self, pieces: Iterable[CallPiece]) -> Iterator[Json]:
        for piece in pieces:
            if piece.is_first:
                yield from self._begin(_use(piece.call) | {"input": {}})
            yield self._fill({"type": "input_json_delta", "partial_json": piece.text})

    def _begin(self, block: Json) -> Iterator[Json]:
        yield from self._close()
        self._index += 1
        self._open = block["type"]
        yield {"type": "content_block_start", "index": self._index, "content_block": block}

    def _fill(self, delta: Json) -> Json:
        return {"type": "content_block_delta", "index": self._index, "delta": delta}

    def _close(self) -> Iterator[Json]:
        if self._open:
            yield {"type": "content_block_stop", "index": self._index}


def _block(kind: str, text: str) -> Json:
    return {"type": kind, kind: text} | ({"signature": ""} if kind == "thinking" else {})


def _use(call: Call) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _stop(reply: Reply) -> Json:
    if reply.fault:
        reason = "max_tokens"
    elif reply.message.calls:
        reason = "tool_use"
    elif reply.stopped_at:
        reason = "stop_sequence"
    else:
        reason = "end_turn"
    return {"stop_reason": reason, "stop_sequence": reply.stopped_at or None}


def _usage(usage: Usage) -> Json:
    cache = {"cache_read_input_tokens": usage.cached, "cache_creation_input_tokens": 0}
    return {"input_tokens": usage.new, "output_tokens": usage.generated, **cache}
