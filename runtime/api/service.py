"""What the routes share: a model, its defaults, and a bounded number of places for requests."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated

import fastapi

from inhouse.models.catalog import EMBEDDER, Entry, lookup
from inhouse.models.profile import Aid, Profile
from inhouse.runtime.api.address import is_called, served_name
from inhouse.runtime.api.errors import Refusal, too_long
from inhouse.runtime.api.fixed_prompts import FixedPrompts
from inhouse.runtime.api.history import WireMessage, conversation
from inhouse.runtime.api.images import RecentImages, RequestImages
from inhouse.runtime.api.metrics import Metrics
from inhouse.runtime.daemon.pooled_engine import PooledEngine
from inhouse.runtime.provisioning.backends import LocalBackend
from inhouse.serving.chat import ContextFull, Delta, Message, Reply, Request
from inhouse.serving.generation.answering import answer
from inhouse.serving.generation.call_drafts import CallDraft
from inhouse.serving.generation.completion import Completer, Gap
from inhouse.serving.generation.guidance import guided, without_needless_calls
from inhouse.serving.generation.validation import CUT_OFF

if TYPE_CHECKING:
    from inhouse.serving.embedder import Embedder

Stream = AsyncGenerator[Delta | CallDraft | Reply]
MAX_VALUES = 200_000
MAX_TOKEN_CHARACTERS = 32
"""More characters than the tokens of any real prompt have on average."""
DRAFT_GROWTH = 1.02
"""By what factor a call must grow to be read again, since each reading is of its whole text."""


@dataclass
class RequestLimit:
    """Counts the requests that run or wait, whichever model they name."""

    count: int
    taken: int = 0


@dataclass
class Service:
    entry: Entry
    backend: LocalBackend
    places: RequestLimit
    embedder: "Embedder | None" = None
    record: Callable[[Request | Gap, Reply], None] = lambda request, reply: None
    note: Callable[[str], None] = lambda line: None
    embedder_entry: Entry = field(default_factory=lambda: lookup(EMBEDDER))
    metrics: Metrics = field(default_factory=Metrics)
    fixed_prompts: FixedPrompts = field(default_factory=FixedPrompts)
    recent_images: RecentImages = field(default_factory=RecentImages)

    @property
    def name(self) -> str:
        return served_name(self.entry.name)

    @property
    def engine(self) -> PooledEngine:
        return self.backend.engine

    @property
    def profile(self) -> Profile:
        return self.backend.profile

    @property
    def context(self) -> int:
        return self.engine.context

    @cached_property
    def _completer(self) -> Completer:
        return Completer(self.engine, self.backend.file)

    def require(self, model: str) -> None:
        if not is_called(self.entry, model):
            raise not_served(model, self.name)

    async def conversation(self, system: str, history: Iterable[WireMessage]) -> Request:
        """Return a request with the client's messages, and with their images if the model sees."""
        images = RequestImages(self.recent_images) if self.backend.model.sees else None
        return await asyncio.to_thread(conversation, system, history, images)

    def skipping(self, tools: list[str]) -> list[str]:
        if tools:
            self.note(f"Skipped, as the model can only call functions: {', '.join(tools)[:200]}")
        return tools

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        if self.places.taken >= self.places.count:
            raise Refusal(f"The queue is full: {self.places.count} requests run or wait. Try again.", 429, "queue_full")
        self.places.taken += 1
        try:
            with self.metrics.active.track_inprogress():
                yield
        finally:
            self.places.taken -= 1

    async def reply(self, request: Request | Gap) -> Stream:
        started = time.monotonic()
        first = True
        self._require_room(request)
        stream = self._completer.complete(request) if isinstance(request, Gap) else self._chat(request)
        with self.place():
            async with contextlib.aclosing(stream):
                async for item in stream:
                    if first:
                        first = False
                        self.metrics.first_token.observe(time.monotonic() - started)
                    if isinstance(item, Reply):
                        self.metrics.seconds.observe(time.monotonic() - started)
                        self.metrics.count(item.usage)
                        self.record(request, item)
                    yield item

    async def count(self, request: Request) -> int:
        self._require_room(request)
        with self.place():
            return len((await self.backend.model.prompt(self._guided(request)))[0])

    async def _chat(self, request: Request) -> Stream:
        model = self.backend.model
        request = self.fixed_prompts.marked(self._guided(request))
        if not request.max_tokens:
            yield await self._read(request)
            return
        guides = Aid.GUIDE_CLIENTS in self.profile.aids
        # Guidance may drop a call, and text that might begin a stop string is held back until after the calls.
        has_drafts = not (guides or any(request.stop))
        drafted = 0
        reply_to = partial(without_needless_calls, model.reply) if guides else model.reply
        async with contextlib.aclosing(answer(reply_to, request)) as stream:
            async for item in stream:
                if isinstance(item, Reply) or item.text:
                    yield item
                elif has_drafts and len(item.call_text) >= drafted * DRAFT_GROWTH:
                    drafted = len(item.call_text)
                    if draft := model.drafts.read(item.call_text, request.callable):
                        yield draft

    async def _read(self, request: Request) -> Reply:
        """Have the engine read the prompt into its cache, and return a reply without a token."""
        async with contextlib.aclosing(self.backend.model.reply(replace(request, max_tokens=1))) as stream:
            (reply,) = [item async for item in stream if isinstance(item, Reply)]
        return Reply(Message("assistant"), replace(reply.usage, generated=0, thinking=0), CUT_OFF)

    def _require_room(self, request: Request | Gap) -> None:
        """Refuse a prompt that cannot possibly fit, before any time goes into rendering it."""
        texts = [request.prefix, request.suffix] if isinstance(request, Gap) else [m.text for m in request.messages]
        if max(len(texts), sum(map(len, texts)) // MAX_TOKEN_CHARACTERS) > self.context:
            raise ContextFull(f"The prompt takes more than the context's {self.context:,} tokens.")

    def _guided(self, request: Request) -> Request:
        return guided(request) if Aid.GUIDE_CLIENTS in self.profile.aids else request


def not_served(model: str, instead: str) -> Refusal:
    remedy = f"Ask for {instead}, or for another that /v1/models lists."
    return Refusal(f"The model {model!r} is not served here. {remedy}", 404, "model_not_found")


async def _service(request: fastapi.Request) -> Service:
    """Return the service of the model that the body names. The route reports a body that names none."""
    body = None
    with contextlib.suppress(ValueError, RecursionError):
        body = await request.json() if request.method == "POST" else None
    _require_few_parts(body)
    name = body.get("model") if isinstance(body, dict) else None
    served_models = request.app.state.served_models
    service: Service = await served_models.service(name) if isinstance(name, str) else served_models.first
    return service


def _require_few_parts(body: object) -> None:
    """Refuse a body with so many parts that validating them would hold up every other request."""
    waiting = [body]
    parts = 0
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            parts += len(value)
            if parts > MAX_VALUES:
                raise too_long(f"The body has more than the limit of {MAX_VALUES:,} JSON values.")
            waiting += value.values() if isinstance(value, dict) else value


Served = Annotated[Service, fastapi.Depends(_service)]
