"""From settings to a model that the agent can talk to: a local engine, or the user's endpoint."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from inhouse.agent.model import Model
from inhouse.hardware.errors import Problem
from inhouse.models.catalog import Entry
from inhouse.models.elsewhere import OLLAMA
from inhouse.models.gguf_file import ModelFile
from inhouse.models.profile import STRONG, Profile, profile_for
from inhouse.models.progress import Progress
from inhouse.runtime.settings import Settings
from inhouse.runtime.supplies import Supplies
from inhouse.serving import endpoint
from inhouse.serving.engine import Engine
from inhouse.serving.llama import process
from inhouse.serving.llama.build import SERVER
from inhouse.serving.llama.options import options, variables
from inhouse.serving.local_model import LocalModel
from inhouse.serving.probe import require_grammars
from inhouse.serving.reasons import compromises
from inhouse.serving.shared_engine import SharedEngine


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
    settings, progress, is_new = supplies.settings, supplies.progress, not supplies.llama.find(SERVER)
    choice, server = supplies.obtain(choice), supplies.engine()
    file, chooser = supplies.model(choice), (replace(supplies) if is_new else supplies).chooser  # A new build is asked.
    plan = chooser.launch(choice, slots)
    for line in compromises(chooser.host, plan, slots):
        progress.note(line)
    profile = profile_for(file.parameters)
    if choice.sampling:
        profile = replace(profile, sampling=choice.sampling)

    @contextlib.asynccontextmanager
    async def started() -> AsyncIterator[LocalBackend]:
        async with contextlib.AsyncExitStack() as stack:
            with progress.step(f"Starting llama-server with {choice.name} on the {'GPU' if plan.cards else 'CPU'}"):
                launch = process.serve(server, options(file.path, plan), variables(plan))
                try:
                    loaded = await stack.enter_async_context(launch)
                except Problem as problem:
                    if not choice.name.startswith(OLLAMA):
                        raise
                    instead = supplies.library.instead_of(supplies.library.contents(choice).geometry)
                    raise Problem(
                        problem.cause, f"Ollama exports some models for its own engine. {instead}"
                    ) from problem
                engine = SharedEngine(loaded, plan.load.slots)
                await require_grammars(engine)
            yield LocalBackend(choice.name, LocalModel(engine, file), _overridden(profile, settings), engine, file)

    return started()


def _overridden(profile: Profile, settings: Settings) -> Profile:
    aids = profile.aids if settings.aids is None else settings.aids
    return replace(profile, aids=aids, attempts=settings.attempts or profile.attempts, effort=settings.think)
