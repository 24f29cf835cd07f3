"""From settings to a model that the agent can talk to: a local engine, or the user's endpoint."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.agent.model import Model
from inhouse.hardware.errors import UsageProblem
from inhouse.models.catalog import Entry
from inhouse.models.gguf_file import ModelFile
from inhouse.models.profile import STRONG, Profile, profile_for
from inhouse.models.progress import Progress
from inhouse.runtime.settings import Settings
from inhouse.runtime.supplies import Supplies
from inhouse.serving import endpoint
from inhouse.serving.engine import Engine
from inhouse.serving.llama import process
from inhouse.serving.local_model import LocalModel
from inhouse.serving.probe import require_grammars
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


def local(
    choice: Entry | Path, supplies: Supplies, slots: int = 1
) -> contextlib.AbstractAsyncContextManager[LocalBackend]:
    """Fetches what is missing now, where Ctrl-C can stop it. The engine starts when the result is entered."""
    if isinstance(choice, Entry) and choice.kind != "chat":
        raise UsageProblem(f"{choice.name} is an embedder, which cannot chat.", "inhouse doctor names a chat model.")
    file, server = supplies.model(choice), supplies.engine()
    settings, host, progress = supplies.settings, supplies.host, supplies.progress
    profile = profile_for(file.parameters)
    if isinstance(choice, Entry) and choice.sampling:
        profile = replace(profile, sampling=choice.sampling)
    on_gpu = process.sees_gpu(server)
    if host.gpus and not on_gpu:
        progress.note(
            f"{server} does not see the {host.gpus[0].name}, so the model runs on the CPU. Install the CUDA toolkit "
            "to have inhouse build for the card, or set INHOUSE_LLAMA_SERVER to a CUDA build."
        )

    @contextlib.asynccontextmanager
    async def started() -> AsyncIterator[LocalBackend]:
        async with contextlib.AsyncExitStack() as stack:
            with progress.step(f"Starting llama-server with {choice.name} on the {'GPU' if on_gpu else 'CPU'}"):
                options = process.arguments(file, host, on_gpu, settings.context, slots)
                engine = SharedEngine(await stack.enter_async_context(process.serve(server, options)), slots)
                await require_grammars(engine)
            yield LocalBackend(choice.name, LocalModel(engine, file), _overridden(profile, settings), engine, file)

    return started()


def _overridden(profile: Profile, settings: Settings) -> Profile:
    aids = profile.aids if settings.aids is None else settings.aids
    return replace(profile, aids=aids, attempts=settings.attempts or profile.attempts, effort=settings.think)
