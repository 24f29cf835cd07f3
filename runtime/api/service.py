"""What the routes share: a model, its defaults, and a bounded number of places for requests."""

import contextlib
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Annotated

import fastapi

from inhouse.models.profile import Aid, Profile
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.api.metrics import Metrics
from inhouse.runtime.daemon.pooled_engine import PooledEngine
from inhouse.serving.chat import Delta, Reply, Request
from inhouse.serving.generation.answering import answer
from inhouse.serving.generation.completion import Completer, Gap
from inhouse.serving.generation.guidance import guided, without_needless_calls
from inhouse.serving.generation.local_model import LocalModel

if TYPE_CHECKING:
    from inhouse.serving.embedder import Embedder

Stream = AsyncGenerator[Delta | Reply]


@dataclass
class RequestLimit:
    """Counts the requests that run or wait, whichever model they name."""

    count: int
    taken: int = 0


@dataclass
class Service:
    name: str
    model: LocalModel
    engine: PooledEngine
    completer: Completer
    profile: Profile
    context: int
    places: RequestLimit
    embedder: "Embedder | None" = None
    record: Callable[[Request | Gap, Reply], None] = lambda request, reply: None
    note: Callable[[str], None] = lambda line: None
    metrics: Metrics = field(default_factory=Metrics)

    def require(self, model: str) -> None:
        if model.lower() != self.name.lower():
            remedy = f"Ask for {self.name}, or for another that /v1/models lists."
            raise Refusal(f"The model {model!r} is not served here. {remedy}", 404, "model_not_found")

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
        if isinstance(request, Gap):
            stream = self.completer.complete(request)
        else:
            guides = Aid.GUIDE_CLIENTS in self.profile.aids
            stream = answer(
                partial(without_needless_calls, self.model.reply) if guides else self.model.reply, self._guided(request)
            )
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
        with self.place():
            return len((await self.model.prompt(self._guided(request)))[0])

    def _guided(self, request: Request) -> Request:
        return guided(request) if Aid.GUIDE_CLIENTS in self.profile.aids else request


async def _service(request: fastapi.Request) -> Service:
    """Return the service of the model that the body names. The route reports a body that names none."""
    name = None
    with contextlib.suppress(ValueError, RecursionError, AttributeError):
        name = (await request.json()).get("model") if request.method == "POST" else None
    served_models = request.app.state.served_models
    service: Service = await served_models.service(name) if isinstance(name, str) else served_models.first
    return service


Served = Annotated[Service, fastapi.Depends(_service)]
