"""From settings to a model that the agent can talk to: a local engine, or the user's endpoint."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from inhouse.agent.model import Model
from inhouse.models.catalog import Entry
from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.models.profile import STRONG, Profile
from inhouse.models.progress import Progress
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.daemon.link import Link
from inhouse.runtime.daemon.pool import Pool
from inhouse.runtime.daemon.pooled_engine import PooledEngine, order_for
from inhouse.runtime.daemon.request import EngineRequest
from inhouse.runtime.daemon.shared_pool import SharedPool
from inhouse.runtime.provisioning import launching
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving import endpoint
from inhouse.serving.generation.local_model import LocalModel

ENDPOINT_SLOTS = 4


@dataclass(frozen=True)
class Backend:
    name: str
    model: Model
    profile: Profile

    def held(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Loaded, and kept from being unloaded as idle."""
        return contextlib.nullcontext()

    def slots(self, asked: int | None) -> int:
        """How many requests it can work on at once."""
        return asked or ENDPOINT_SLOTS


@dataclass(frozen=True)
class LocalBackend(Backend):
    model: LocalModel
    engine: PooledEngine
    file: ModelFile

    def held(self) -> contextlib.AbstractAsyncContextManager[None]:
        return self.engine.held()

    def slots(self, asked: int | None) -> int:
        return self.engine.slots


Opener = contextlib.AbstractAsyncContextManager[Backend]


@contextlib.asynccontextmanager
async def remote(url: str, settings: Settings, progress: Progress) -> AsyncIterator[Backend]:
    async with endpoint.connect(url, settings.endpoint_key.get_secret_value(), settings.model) as model:
        progress.note(
            f"Using {model.name} at the endpoint. Its calls are unconstrained: they are validated and retried."
        )
        yield Backend(model.name, model, _overridden(STRONG, settings))


def local(
    choice: Entry, supplies: Provisioner, slots: int = 1, shared: Link | Pool | SharedPool | None = None
) -> contextlib.AbstractAsyncContextManager[LocalBackend]:
    """Fetches what is missing now, where Ctrl-C can stop it. The engine starts when it is held.

    The models of a `shared` pool take turns if they do not fit together.
    """
    pool = shared or pool_for(supplies)
    return _with_pool(pooled(pool, choice, supplies, slots, is_firm=not shared), pool)


def pool_for(supplies: Provisioner) -> Link | Pool:
    return Link(supplies.paths, supplies.settings) if supplies.settings.daemon else Pool()


def pooled(
    pool: Link | Pool | SharedPool, choice: Entry, supplies: Provisioner, slots: int, *, is_firm: bool
) -> LocalBackend:
    """Its engine is loaded when it is first called."""

    def lower(steps_down: int) -> EngineRequest:
        ready = launching.prepare(choice, supplies, slots, steps_down)
        return order_for(ready, supplies.settings, slots, steps_down, is_firm=is_firm)

    ready = launching.prepare(choice, supplies, slots)
    engine = PooledEngine(
        pool, order_for(ready, supplies.settings, slots, 0, is_firm=is_firm), lower, supplies.progress
    )
    profile = _overridden(ready.profile, supplies.settings)
    return LocalBackend(ready.name, LocalModel(engine, ready.file), profile, engine, ready.file)


@contextlib.asynccontextmanager
async def loaded(backend: LocalBackend, pool: Link | Pool) -> AsyncIterator[LocalBackend]:
    async with _with_pool(backend, pool), backend.held():
        yield backend


@contextlib.asynccontextmanager
async def _with_pool(backend: LocalBackend, pool: Link | Pool | SharedPool) -> AsyncIterator[LocalBackend]:
    """A pool in this process is emptied afterwards, and the daemon's stays warm."""
    try:
        yield backend
    finally:
        if isinstance(pool, Pool):
            await pool.close()


def _overridden(profile: Profile, settings: Settings) -> Profile:
    aids = profile.aids if settings.aids is None else settings.aids
    if attempts := settings.attempts:
        profile = replace(profile, attempts=attempts, attempts_to_fill=attempts, attempts_to_repair=attempts)
    return replace(profile, aids=aids, effort=settings.think)
