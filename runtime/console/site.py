"""What the console's routes share."""

import asyncio
import contextlib
import json
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import fastapi

from inhouse.agent.retrieval.passage import Embedder
from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.models.catalog import Entry
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.api.served_models import ServedModels
from inhouse.runtime.config.settings import load, lock_refusal, locked
from inhouse.runtime.console import gauges
from inhouse.runtime.console.conversations.archive import Archive
from inhouse.runtime.console.conversations.live import ConversationOptions
from inhouse.runtime.console.conversations.registry import ConversationRegistry
from inhouse.runtime.console.download import Download
from inhouse.runtime.console.folders import Folders
from inhouse.runtime.daemon.free_memory import host_for_planning
from inhouse.runtime.daemon.link import ask_all
from inhouse.runtime.daemon.shared_pool import SharedPool
from inhouse.runtime.knowledge.embedding import embedder_for
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.serving.wire import Json


class Site:
    def __init__(
        self,
        provisioner: Provisioner,
        flags: Mapping[str, object],
        first: Entry,
        served_models: ServedModels,
        folders: Folders,
        shared_pool: SharedPool | None,
    ) -> None:
        """`first` is the model that the server began with, and `shared_pool` is its pool if there is no daemon."""
        self.paths = provisioner.paths
        self.settings = provisioner.settings
        self._provisioner = provisioner
        self._flags = flags
        self.first = first
        self.served_models = served_models
        self.folders = folders
        self.shared_pool = shared_pool
        self.archive = Archive(self.paths, folders)
        self.registry = ConversationRegistry(self._make_conversation, served_models.first.metrics.count)
        self.download: Download | None = None
        self._embedder: Embedder | None = None
        self.readings = deque[Json](maxlen=gauges.KEPT)
        self.is_opened = asyncio.Event()
        """A server whose console nobody uses takes no readings."""

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Take readings while the block lasts. At its end, every run is stopped and has its last event."""
        ticking = asyncio.create_task(self._tick())
        try:
            yield
        finally:
            ticking.cancel()
            await self.registry.aclose()
            if self.download:
                await self.download.stop()

    def models(self) -> list[str]:
        """Return the models that a task can have. This blocks."""
        return list(dict.fromkeys([self.first.name, *(entry.name for entry in self.served_models.stored().values())]))

    def require(self, model: str) -> None:
        if model not in self.models():
            raise Refusal(f"The model {model!r} is not stored here. Pull it first.", 404)

    def provisioner(self) -> Provisioner:
        """Return a provisioner for the host as it is now. This blocks."""
        own_pool = self.shared_pool.pool.status() if self.shared_pool else None
        return replace(self._provisioner, host=host_for_planning(probe(), self.paths, self.settings, own_pool))

    def embedder(self) -> Embedder | None:
        """Return the embedder, if it is stored. This blocks."""
        self._embedder = self._embedder or embedder_for(self._provisioner)
        return self._embedder

    async def pools(self) -> list[Json]:
        return (
            [self.shared_pool.pool.status()]
            if self.shared_pool
            else await asyncio.to_thread(ask_all, self.paths, "status")
        )

    def _make_conversation(
        self, branch: Branch, terms: ConversationOptions, added: Sequence[Path], frontend: Frontend
    ) -> Conversation:
        model = (self.settings.model if terms.model == self.first.name else None) or terms.model
        settings = load(self.paths.settings, **{**self._flags, "model": model})
        if "endpoint" in locked():
            raise lock_refusal("endpoint", "The console has only local models. Use the terminal")
        settings = settings.model_copy(update={"endpoint": None, "daemon": self.settings.daemon})
        return Conversation(
            terms.folder,
            self.paths,
            settings,
            frontend,
            yes=terms.yes,
            follows=branch.last,
            conversation=branch.name,
            added=added,
            shared_pool=self.shared_pool,
        )

    async def _tick(self) -> None:
        await self.is_opened.wait()
        while True:
            self.registry.sweep()
            with contextlib.suppress(Problem, OSError):
                pids = [pool["pid"] for pool in await self.pools()]
                self.readings.append(await asyncio.to_thread(gauges.reading, pids))
            await asyncio.sleep(gauges.SECONDS)


async def _site(request: fastapi.Request) -> Site:
    site: Site = request.app.state.site
    site.is_opened.set()
    return site


Here = Annotated[Site, fastapi.Depends(_site)]


def as_json(**fields: object) -> fastapi.Response:
    """Return a JSON response in ASCII, since a file's name may hold bytes that are not text."""
    return fastapi.Response(json.dumps(fields), media_type="application/json")
