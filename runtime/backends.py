"""From settings to a model that the agent can talk to: a local engine, or the user's endpoint."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from inhouse.agent.model import Model
from inhouse.models.catalog import Entry
from inhouse.models.gguf_file import ModelFile
from inhouse.models.profile import STRONG, Profile
from inhouse.models.progress import Progress
from inhouse.runtime import launching
from inhouse.runtime.settings import Settings
from inhouse.runtime.supplies import Supplies
from inhouse.serving import endpoint, launch
from inhouse.serving.engine import Engine
from inhouse.serving.local_model import LocalModel


@dataclass(frozen=True)
class Backend:
    name: str
    model: Model
    profile: Profile


@dataclass(frozen=True)
class LocalBackend(Backend):
    model: LocalModel
    engine: Engine
    file: ModelFile


Opener = contextlib.AbstractAsyncContextManager[Backend]


@contextlib.asynccontextmanager
async def remote(url: str, settings: Settings, progress: Progress) -> AsyncIterator[Backend]:
    async with endpoint.connect(url, settings.endpoint_key.get_secret_value(), settings.model) as model:
        progress.note(
            f"Using {model.name} at the endpoint. Its calls are unconstrained: they are validated and retried."
        )
        yield Backend(model.name, model, _overridden(STRONG, settings))


def local(choice: Entry, supplies: Supplies, slots: int = 1) -> contextlib.AbstractAsyncContextManager[LocalBackend]:
    """Fetches what is missing now, where Ctrl-C can stop it. The engine starts when the result is entered."""
    ready = launching.prepare(choice, supplies, slots)
    profile = _overridden(ready.profile, supplies.settings)

    @contextlib.asynccontextmanager
    async def started() -> AsyncIterator[LocalBackend]:
        async with contextlib.AsyncExitStack() as stack:
            with supplies.progress.step(f"Starting {ready.launch.title}"):
                engine = await stack.enter_async_context(launch.started(ready.launch))
            yield LocalBackend(ready.name, LocalModel(engine, ready.file), profile, engine, ready.file)

    return started()


def _overridden(profile: Profile, settings: Settings) -> Profile:
    aids = profile.aids if settings.aids is None else settings.aids
    return replace(profile, aids=aids, attempts=settings.attempts or profile.attempts, effort=settings.think)
