"""A chat model behind someone else's OpenAI-compatible server. Its calls can only be validated, not constrained."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import replace

import httpx2

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models import offline
from inhouse.serving.chat import ContextFull, Delta, Reply, Request
from inhouse.serving.endpoint import failures
from inhouse.serving.endpoint.body import BodyWriter, encoded
from inhouse.serving.endpoint.context_size import ContextSize
from inhouse.serving.endpoint.failures import BadRequest, Busy, ImagesRefused, Retries, UnreadableCall
from inhouse.serving.endpoint.reading import ReplyReader, events_of
from inhouse.serving.generation.validation import MALFORMED
from inhouse.serving.images import without_images
from inhouse.serving.wire import Json

JSON = {"Content-Type": "application/json"}
IMAGE_AS_TEXT = "i" * 4000
"""What an image counts as in estimating a prompt's size: about a thousand tokens, but only one word."""


@contextlib.asynccontextmanager
async def connect(
    url: str, key: str, name: str | None, context: int | None, tell: Callable[[str], None]
) -> AsyncIterator["EndpointModel"]:
    """Yield the model `name` of the server at `url`, or without a name the first one that it lists.

    `context` is the size that the user has given, and `tell` shows them a line.
    """
    base = _base_url(url)
    if not (key.isascii() and key.isprintable()) or key != key.strip():
        raise UsageProblem("The endpoint's key holds a character that HTTP cannot carry.", "Set INHOUSE_ENDPOINT_KEY.")
    async with offline.http_client(
        base,
        "the endpoint",
        base_url=base,
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=httpx2.Timeout(None, connect=15),
    ) as client:
        if name is None:
            name = await _first_model(client, Retries(tell))
        size = ContextSize(client, name, context, tell)
        await size.ask_server()
        yield EndpointModel(client, name, size, tell)


class EndpointModel:
    constrained = False

    def __init__(self, client: httpx2.AsyncClient, name: str, size: ContextSize, tell: Callable[[str], None]) -> None:
        self._client = client
        self.name = name
        self._size = size
        self._tell = tell
        self._writer = BodyWriter(name)
        self._has_replied = False
        self.sees = True
        """No server says whether its model sees, so that is assumed until it refuses an image."""

    @property
    def context(self) -> int | None:
        return self._size.tokens

    async def reply(self, request: Request) -> AsyncGenerator[Delta | Reply]:
        """Ask again while the server is busy, or refuses a field that the request can do without."""
        retries = Retries(self._tell)
        refused = self._writer.refused
        while True:
            if not self.sees:
                request = replace(request, messages=without_images(request.messages))
            body = self._writer.body(request, refused)
            as_text = self._writer.body(
                replace(request, messages=without_images(request.messages, IMAGE_AS_TEXT)), refused
            )
            self._size.require_room(as_text)
            reader = ReplyReader(request)
            try:
                async with aclosing(self._stream(body, reader)) as deltas:
                    async for delta in deltas:
                        yield delta
                break
            except Busy as busy:
                await retries.wait(busy)
            except ImagesRefused as refusal:
                self.sees = False
                self._tell(f"{refusal.cause} The model now gets a note in the place of each image.")
            except BadRequest as refusal:
                if not (blamed := self._writer.blamed(body, refusal.answer)):
                    raise
                refused |= blamed
            except ContextFull as full:
                self._size.learn_from_refusal(str(full))
                raise
            except UnreadableCall as unreadable:
                yield Reply(reader.message, reader.usage, f"{MALFORMED}: {unreadable}")
                return
        self._writer.learn(refused, reader.reasoning_field, reader.speed)
        if not self._has_replied:  # Some servers know the size only once they have loaded the model.
            self._has_replied = True
            await self._size.ask_server()
            self._size.require_room(as_text)
        self._size.learn_from_count(as_text, reader.usage.prompt)
        reply = await asyncio.to_thread(reader.reply)
        if reply.fault and reader.call_text:
            yield Delta("", calling=reply.usage.generated, call_text=reader.call_text)
        yield reply

    async def _stream(self, body: Json, reader: ReplyReader) -> AsyncGenerator[Delta]:
        with failures.explained(self._client, was_reached=lambda: self._has_replied or reader.has_begun):
            async with self._client.stream("POST", "chat/completions", content=encoded(body), headers=JSON) as response:
                async for event in events_of(response):
                    for delta in reader.feed(event):
                        yield delta
                    if reader.is_too_long:
                        break
            for delta in reader.finish():
                yield delta


async def _first_model(client: httpx2.AsyncClient, retries: Retries) -> str:
    while True:
        try:
            with failures.explained(client):
                response = await client.get("models", timeout=30)
                await failures.raise_for_status(response)
                if listed := response.json()["data"]:
                    return str(listed[0]["id"])
                raise Problem(f"{failures.shown(response.url)} has no models.", "Load one, or name it with --model.")
        except Busy as busy:
            await retries.wait(busy)


def _base_url(url: str) -> httpx2.URL:
    with contextlib.suppress(httpx2.InvalidURL):
        base = httpx2.URL(url.rstrip("/").removesuffix("/chat/completions"))
        if base.scheme in ("http", "https") and base.host and (base.port or 0) < 2**16:
            return base.copy_with(path="/v1") if base.path == "/" else base
    raise UsageProblem(f"{url!r} is not an HTTP address.", "Write it like: --endpoint http://localhost:8000/v1")
