"""What the console's routes share."""

import asyncio
import contextlib
import json
from collections import deque
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from typing import Annotated

import fastapi

from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.models.catalog import Entry
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.api.served_models import ServedModels
from inhouse.runtime.config.settings import load
from inhouse.runtime.console import gauges
from inhouse.runtime.console.conversations.archive import Archive
from inhouse.runtime.console.conversations.live import Terms
from inhouse.runtime.console.conversations.registry import ConversationRegistry
from inhouse.runtime.console.download import Download
from inhouse.runtime.console.folders import Folders
from inhouse.runtime.daemon.link import ask_all
from inhouse.runtime.daemon.room import host_for_planning
from inhouse.runtime.daemon.shared_pool import SharedPool
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.history import SessionRecord
from inhouse.serving.wire import Json


class Site:
    def __init__(
        self,
        supplies: Provisioner,
        flags: Mapping[str, object],
        first: Entry,
        lineup: ServedModels,
        folders: Folders,
        lent: SharedPool | None,
    ) -> None:
        """`first` is the model that the server began with, and `lent` its pool if there is no daemon."""
        self.paths, self.settings, self._supplies, self._flags = supplies.paths, supplies.settings, supplies, flags
        self.first, self.lineup, self.folders, self.lent = first, lineup, folders, lent
        self.archive, self.desk = (
            Archive(self.paths, folders),
            ConversationRegistry(self._talk, lineup.first.metrics.count),
        )
        self.download: Download | None = None
        self.readings = deque[Json](maxlen=gauges.KEPT)
        self.is_opened = asyncio.Event()
        """A server whose console nobody uses takes no readings."""

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """At its end, every run is stopped and has its last event."""
        ticking = asyncio.create_task(self._tick())
        try:
            yield
        finally:
            ticking.cancel()
            await self.desk.aclose()
            if self.download:
                await asyncio.to_thread(self.download.stop)

    def models(self) -> list[str]:
        """Those that a task can have. It blocks."""
        return list(dict.fromkeys([self.first.name, *(entry.name for entry in self.lineup.stored().values())]))

    def require(self, model: str) -> None:
        if model not in self.models():
            raise Refusal(f"The model {model!r} is not stored here. Pull it first.", 404)

    def supplies(self) -> Provisioner:
        """For the host as it is now. It blocks."""
        own_pool = self.lent.pool.status() if self.lent else None
        return replace(self._supplies, host=host_for_planning(probe(), self.paths, self.settings, own_pool))

    async def pools(self) -> list[Json]:
        return [self.lent.pool.status()] if self.lent else await asyncio.to_thread(ask_all, self.paths, "status")

    def _talk(self, name: str, terms: Terms, last: SessionRecord | None, viewer: Frontend) -> Conversation:
        model = (self.settings.model if terms.model == self.first.name else None) or terms.model
        settings = load(self.paths.settings, **{**self._flags, "model": model})
        settings = settings.model_copy(update={"endpoint": None, "daemon": self.settings.daemon})
        return Conversation(
            terms.folder, self.paths, settings, viewer, yes=terms.yes, follows=last, conversation=name, lent=self.lent
        )

    async def _tick(self) -> None:
        await self.is_opened.wait()
        while True:
            self.desk.sweep()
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
    """In ASCII, since a file's name may hold bytes that are not text."""
    return fastapi.Response(json.dumps(fields), media_type="application/json")
