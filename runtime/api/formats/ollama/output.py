"""A reply as Ollama's API gives it: lines of JSON, of which the last has the counts."""

import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from inhouse.runtime.api.delivery import Delivery, Event
from inhouse.runtime.api.errors import Refusal
from inhouse.serving.chat import Delta, Message, Reply
from inhouse.serving.generation.call_drafts import CallDraft
from inhouse.serving.wire import Json

NANOSECONDS = 10**9


class LineDelivery(Delivery):
    STREAM_TYPE = "application/x-ndjson"

    def _framed(self, event: Event) -> str:
        return f"{json.dumps(event)}\n"


class OllamaWriter:
    def __init__(self, model: str) -> None:
        self._model = model
        self._started = time.monotonic()

    def loaded(self) -> Json:
        return self._line(Message("assistant")) | {"done": True, "done_reason": "load"}

    def whole(self, reply: Reply) -> Json:
        return self._line(reply.message) | self._ending(reply)

    def start(self) -> Iterator[Json]:
        return iter(())

    def delta(self, delta: Delta) -> Iterator[Json]:
        message = Message("assistant", reasoning=delta.text) if delta.thinking else Message("assistant", delta.text)
        yield self._line(message)

    def draft(self, draft: CallDraft) -> Iterator[Json]:
        """Yield nothing, since this API has a call only as a whole."""
        return iter(())

    def alive(self) -> Iterator[Json]:
        return self.delta(Delta(""))

    def end(self, reply: Reply) -> Iterator[Json]:
        if reply.message.calls:
            yield self._line(Message("assistant", calls=reply.message.calls))
        yield self._line(Message("assistant")) | self._ending(reply)

    def failure(self, refusal: Refusal) -> Iterator[Json]:
        yield refusal.body("/api/")

    def _line(self, message: Message) -> Json:
        now = datetime.now(UTC).isoformat()
        return {"model": self._model, "created_at": now, **self._content(message), "done": False}

    def _content(self, message: Message) -> Json:
        fields: Json = {"role": "assistant", "content": message.text}
        if message.reasoning:
            fields["thinking"] = message.reasoning
        if message.calls:
            fields["tool_calls"] = [
                {"id": call.id, "function": {"index": index, "name": call.name, "arguments": call.arguments}}
                for index, call in enumerate(message.calls)
            ]
        return {"message": fields}

    def _ending(self, reply: Reply) -> Json:
        usage = reply.usage
        return {
            "done": True,
            "done_reason": "length" if reply.fault else "stop",
            "total_duration": round((time.monotonic() - self._started) * NANOSECONDS),
            "prompt_eval_count": usage.prompt,
            "prompt_eval_duration": round(usage.prompt_seconds * NANOSECONDS),
            "eval_count": usage.generated,
            "eval_duration": round(usage.decode_seconds * NANOSECONDS),
        }


class GenerateWriter(OllamaWriter):
    def _content(self, message: Message) -> Json:
        return {"response": message.text} | ({"thinking": message.reasoning} if message.reasoning else {})
