"""From settings to a model that the agent can use: a local engine, or the user's endpoint."""

import contextlib
import os
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from inhouse.agent.model import Model
from inhouse.models.catalog import Entry
from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.models.profile import CAPABLE, Profile
from inhouse.models.progress import Progress
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.daemon.link import Link
from inhouse.runtime.daemon.pool import Pool
from inhouse.runtime.daemon.pooled_engine import PooledEngine
from inhouse.runtime.daemon.request import RAM, EngineRequest
from inhouse.runtime.daemon.shared_pool import SharedPool
from inhouse.runtime.provisioning import approval, launching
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
        """Load the model, and keep it from being unloaded as idle."""
        return contextlib.nullcontext()

    def slots(self, asked: int | None) -> int:
        """Return how many requests it can work on at once."""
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
    key = settings.endpoint_key.get_secret_value()
    approval.require_remote(url, settings.model, settings.approved_models)
    async with endpoint.connect(url, key, settings.model, settings.context, progress.note) as model:
        approval.require_remote(url, model.name, settings.approved_models)  # The endpoint may have chosen it.
        progress.note(
            f"Using {model.name} at the endpoint. Its calls are unconstrained: they are validated and retried."
        )
        yield Backend(model.name, model, _overridden(CAPABLE, settings))


def local(
    choice: Entry, provisioner: Provisioner, slots: int = 1, shared: Link | Pool | SharedPool | None = None
) -> contextlib.AbstractAsyncContextManager[LocalBackend]:
    """Return the backend for a local model, whose engine starts when it is held.

    What is missing is fetched now, where Ctrl-C can stop it. The models of a `shared` pool take turns if they do not
    fit together.
    """
    pool = shared or pool_for(provisioner)
    return _with_pool(pooled(pool, choice, provisioner, slots, is_firm=not shared), pool)


def pool_for(provisioner: Provisioner) -> Link | Pool:
    return Link(provisioner.paths, provisioner.settings) if provisioner.settings.daemon else Pool()


def pooled(
    pool: Link | Pool | SharedPool, choice: Entry, provisioner: Provisioner, slots: int, *, is_firm: bool
) -> LocalBackend:
    """Return a backend whose engine the pool loads when it is first called."""

    def lower(steps_down: int) -> EngineRequest:
        ready = launching.prepare(choice, provisioner, slots, steps_down)
        return request_for(ready, provisioner.settings, slots, steps_down, is_firm=is_firm)

    ready = launching.prepare(choice, provisioner, slots)
    engine = PooledEngine(
        pool, request_for(ready, provisioner.settings, slots, 0, is_firm=is_firm), lower, provisioner.progress
    )
    profile = _overridden(ready.profile, provisioner.settings)
    model = LocalModel(engine, ready.file, choice.out_of_time)
    return LocalBackend(ready.name, model, profile, engine, ready.file)


def request_for(
    ready: launching.Prepared, settings: Settings, slots: int, steps_down: int, *, is_firm: bool
) -> EngineRequest:
    """Describe a prepared launch to the pool, with the memory that it needs."""
    plan = ready.plan
    weights = ready.file.path.resolve()
    needs = Counter[str]()
    room = Counter[str]()
    for name, budget in [*((card.gpu.name, card.budget) for card in plan.cards), (RAM, plan.ram)]:
        needs[name] += budget.used
        room[name] += budget.free - budget.margin
    return EngineRequest(
        name=ready.name,
        identity=(weights, weights.stat().st_mtime_ns, plan.engine, ready.launch.command[0]),
        launch=ready.launch,
        environment=dict(os.environ),
        context=plan.load.context,
        context_is_chosen=settings.context is not None,
        slots=slots,
        speed=plan.speed,
        steps_down=steps_down,
        needs=dict(needs),
        room=dict(room),
        pid=os.getpid(),
        tuning=(ready.tuning, settings.saved_prompts_mib),
        is_firm=is_firm,
    )


@contextlib.asynccontextmanager
async def loaded(backend: LocalBackend, pool: Link | Pool) -> AsyncIterator[LocalBackend]:
    async with _with_pool(backend, pool), backend.held():
        yield backend


@contextlib.asynccontextmanager
async def _with_pool(backend: LocalBackend, pool: Link | Pool | SharedPool) -> AsyncIterator[LocalBackend]:
    """Yield the backend. Afterwards a pool in this process is emptied, while the daemon's stays warm."""
    try:
        yield backend
    finally:
        if isinstance(pool, Pool):
            await pool.close()


def _overridden(profile: Profile, settings: Settings) -> Profile:
    if settings.aids is not None:
        profile = profile.with_aids(settings.aids)
    if settings.tool_shape:
        profile = replace(profile, tool_shape=settings.tool_shape)
    if attempts := settings.attempts:
        profile = replace(profile, attempts=attempts, attempts_to_fill=attempts, attempts_to_repair=attempts)
    return replace(profile, effort=settings.think, reply_tokens=settings.reply_tokens or profile.reply_tokens)
