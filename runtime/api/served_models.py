"""The models that a request may name: the one that the server began with, and the others in the store."""

import asyncio
import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.models.catalog import Entry
from inhouse.runtime.api.address import is_called, served_name
from inhouse.runtime.api.service import Service
from inhouse.runtime.config.settings import locked
from inhouse.runtime.daemon.free_memory import host_for_planning
from inhouse.runtime.daemon.link import Link, ask_all
from inhouse.runtime.daemon.pool import Pool
from inhouse.runtime.provisioning import backends
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.planning.planner import least_context
from inhouse.serving.wire import Json


@dataclass(frozen=True)
class Listing:
    """What clients are told of a model."""

    entry: Entry
    file: Path
    size: int
    context: int | None = None
    """How many tokens a request may have. It is None for the embedder, and for a model that does not fit."""
    parameters: int = 0
    sees: bool = False

    @property
    def name(self) -> str:
        return served_name(self.entry.name)


@dataclass
class ServedModels:
    first: Service
    provisioner: Provisioner
    pool: Link | Pool
    _planned: dict[str, Service] = field(default_factory=dict)
    _planning: asyncio.Lock = field(default_factory=asyncio.Lock)

    def stored(self) -> dict[str, Entry]:
        """Return the stored models, by the names that they are served under. This blocks."""
        if "model" in locked():
            return {}
        return {served_name(each.entry.name): each.entry for each in self.provisioner.chooser.stored_candidates()}

    async def listings(self) -> list[Listing]:
        """Return the first model, the other stored ones that can be read, and the embedder."""
        return await asyncio.to_thread(self._listings)

    async def loaded(self) -> list[Json]:
        """Return the status of each engine that is loaded."""
        if isinstance(self.pool, Pool):
            pools = [self.pool.status()]
        else:
            pools = await asyncio.to_thread(ask_all, self.provisioner.paths, "status")
        return [engine for pool in pools for engine in pool["engines"] if engine["state"] != "loading"]

    async def service(self, name: str) -> Service:
        """Return the named model's service. For an unknown name it is the first model's, which will refuse it.

        Its launch is planned now. Loading waits for a request that is valid and has a place in the queue.
        """
        if is_called(self.provisioner.served_embedder, name):
            return self.first
        if known := self._known(name):
            return known
        async with self._planning:
            stored = await asyncio.to_thread(self.stored)
            entry = next((entry for entry in stored.values() if is_called(entry, name)), None)
            if entry and entry.name not in self._planned:
                self._planned[entry.name] = await asyncio.to_thread(self._plan, entry)
        return self._known(name) or self.first

    def _known(self, name: str) -> Service | None:
        return next((each for each in (self.first, *self._planned.values()) if is_called(each.entry, name)), None)

    def _plan(self, entry: Entry) -> Service:
        paths = self.provisioner.paths
        settings = self.provisioner.settings
        own_pool = self.pool.status() if isinstance(self.pool, Pool) else None
        current = replace(self.provisioner, host=host_for_planning(probe(), paths, settings, own_pool))
        backend = backends.pooled(self.pool, entry, current, settings.parallel, is_firm=False)
        return replace(self.first, entry=entry, backend=backend)

    def _listings(self) -> list[Listing]:
        found = [self._listing(self.first.entry)]
        for name, entry in self.stored().items():
            if name.lower() != self.first.name.lower():
                with contextlib.suppress(Problem, OSError):
                    found.append(self._listing(entry))
        if self.first.embedder:
            embedder = self.provisioner.served_embedder
            found.append(Listing(embedder, embedder.path or self.provisioner.store.folder(embedder), embedder.size))
        return found

    def _listing(self, entry: Entry) -> Listing:
        contents = self.provisioner.library.contents(entry)
        context = None
        sees = False
        if service := self._known(entry.name):
            context = service.context
            sees = service.backend.model.sees
        else:
            with contextlib.suppress(Problem):
                chooser = self.provisioner.chooser
                plan = chooser.fit(entry, contents.geometry, self.provisioner.settings.parallel)
                sees = bool(chooser.tuned(entry, contents.geometry, plan).sight)
                context = plan.load.context
        if context:  # The slots may share more tokens than one request can have.
            context = least_context(contents.geometry.shape, context)
        return Listing(entry, contents.model.path, contents.geometry.size, context, contents.model.parameters, sees)
