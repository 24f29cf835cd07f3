"""The models that a request may name: the one that the server began with, and the others in the store."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from inhouse.models.catalog import EMBEDDER, Entry
from inhouse.runtime.api.service import Service


@dataclass
class ServedModels:
    first: Service
    stored: Callable[[], Mapping[str, Entry]]
    """This returns the stored models, by the names that they are served under."""
    plan: Callable[[Entry], Service]
    """This plans a model's launch. Loading waits for a request that is valid and has a place in the queue."""
    _planned: dict[str, Service] = field(default_factory=dict)
    _planning: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def others(self) -> list[str]:
        return [name for name in await asyncio.to_thread(self.stored) if name.lower() != self.first.name.lower()]

    async def service(self, name: str) -> Service:
        """Return the named model's service. For an unknown name it is the first model's, which will refuse it."""
        name = name.lower()
        if name in (self.first.name.lower(), EMBEDDER):
            return self.first
        if name not in self._planned:
            async with self._planning:
                stored = {known.lower(): entry for known, entry in (await asyncio.to_thread(self.stored)).items()}
                if name in stored and name not in self._planned:
                    self._planned[name] = await asyncio.to_thread(self.plan, stored[name])
        return self._planned.get(name, self.first)
