"""Getting a reply to its client, whole or as a stream, and stopping it when the client leaves."""

import asyncio
import json
from collections.abc import Iterable, Sequence
from contextlib import aclosing
from typing import Protocol

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from inhouse.runtime.api.errors import Refusal, refusal_of
from inhouse.runtime.api.service import Stream
from inhouse.serving.chat import Delta, Reply
from inhouse.serving.generation.call_drafts import CallDraft
from inhouse.serving.wire import Json

KEEP_ALIVE_SECONDS = 5
"""A long prompt or call is a long silence, which clients and proxies would take for a dead connection."""
MAX_NOTE = 500
Event = Json | str


class Writer(Protocol):
    """Writes one reply in one wire format."""

    def whole(self, reply: Reply) -> Json: ...

    def start(self) -> Iterable[Event]: ...

    def delta(self, delta: Delta) -> Iterable[Event]: ...

    def draft(self, draft: CallDraft) -> Iterable[Event]: ...

    def alive(self) -> Iterable[Event]:
        """Return an event that adds nothing to the reply. Clients do not count a comment or a ping as life."""

    def end(self, reply: Reply) -> Iterable[Event]: ...

    def failure(self, refusal: Refusal) -> Iterable[Event]: ...


class Delivery(Response):
    """A reply that is streamed as server-sent events, if it is streamed."""

    STREAM_TYPE = "text/event-stream"

    def __init__(self, stream: Stream, writer: Writer, streamed: bool | None, skipped: Sequence[str] = ()) -> None:
        """`skipped` names the request's tools that the model is not shown."""
        self._stream = stream
        self._writer = writer
        self._streamed = streamed
        self._begun = False
        self._has_sent = False
        """Whether anything has been sent since the last look for a silence."""
        self._notes = {"Inhouse-Skipped-Tools": json.dumps(skipped)[:MAX_NOTE]} if skipped else {}
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        work = asyncio.create_task(self._deliver(scope, receive, send))
        left = asyncio.ensure_future(receive())
        try:
            while not (await asyncio.wait([work, left], timeout=KEEP_ALIVE_SECONDS, return_when="FIRST_COMPLETED"))[0]:
                if self._streamed and not self._has_sent:
                    await self._send(send, self._writer.alive())
                self._has_sent = False
        finally:
            work.cancel()
            left.cancel()
            await asyncio.wait([work, left])

    async def _deliver(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with aclosing(self._stream):
                async for item in self._stream:
                    if isinstance(item, Reply):
                        reply = item
                    elif self._streamed:
                        events = self._writer.delta(item) if isinstance(item, Delta) else self._writer.draft(item)
                        await self._send(send, events)
            if self._streamed:
                await self._send(send, self._writer.end(reply), last=True)
            else:
                body = json.dumps(self._writer.whole(reply))
                await Response(body, headers=self._notes, media_type="application/json")(scope, receive, send)
        except Exception as error:
            if self._begun:
                await self._send(send, self._writer.failure(refusal_of(error)), last=True)
            else:
                await refusal_of(error).response(scope["path"])(scope, receive, send)

    async def _send(self, send: Send, events: Iterable[Event], last: bool = False) -> None:
        """Send events. The HTTP status waits for the first, so that a refusal can still have its own."""
        opening: list[Event] = []
        if not self._begun:
            self._begun = True
            opening = list(self._writer.start())
            headers = {"Content-Type": self.STREAM_TYPE, "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            raw = [(name.lower().encode(), value.encode()) for name, value in (headers | self._notes).items()]
            await send({"type": "http.response.start", "status": 200, "headers": raw})
        body = "".join(map(self._framed, [*opening, *events])).encode()
        if body or last:  # Thinking that the client is not shown is a silence too.
            self._has_sent = True
            await send({"type": "http.response.body", "body": body, "more_body": not last})

    def _framed(self, event: Event) -> str:
        if isinstance(event, str):
            return f"data: {event}\n\n"
        return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
