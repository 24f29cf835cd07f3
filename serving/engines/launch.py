"""An engine's launch as plain data, which can be sent to another process, and carrying it out."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.serving.engines.llama import process
from inhouse.serving.engines.llama.options import DRAFT_FLAG, without_drafting
from inhouse.serving.engines.llama.prefixes import Saving, WithPrefixes
from inhouse.serving.engines.probe import require_grammars
from inhouse.serving.engines.process import running
from inhouse.serving.engines.protocol import Engine, OutOfMemory
from inhouse.serving.engines.shared_engine import SharedEngine
from inhouse.serving.engines.vllm.client import Vllm

__all__ = ["Launch", "OutOfMemory", "started"]


@dataclass(frozen=True)
class Launch:
    title: str
    command: tuple[str, ...]
    variables: Mapping[str, str]
    slots: int
    remedy: str = ""
    """For a failure to load, where a better one than the usual is known."""
    engine: str = "llama-server"
    model: str = ""
    """Its path."""
    context: int = 0
    mounts: Mapping[str, str] = field(default_factory=dict)
    """For a cluster, whose engine alone has the network: where each of its hosts shows the model."""
    speed: float = 0
    """Tokens a second to expect."""
    speed_record: str = ""
    saving: Saving | None = None


@contextlib.asynccontextmanager
async def started(launch: Launch) -> AsyncIterator[Engine]:
    """A healthy engine that has been seen to enforce a grammar."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            engine = await stack.enter_async_context(loaded(launch))
        except OutOfMemory:
            raise
        except Problem as problem:
            raise Problem(problem.cause, launch.remedy or problem.remedy) from problem
        await require_grammars(engine)
        yield SharedEngine(engine, launch.slots, makes_room=launch.engine == "vllm")


@contextlib.asynccontextmanager
async def loaded(launch: Launch) -> AsyncIterator[Engine]:
    program, *options = launch.command
    if launch.engine != "vllm":
        saving = launch.saving if launch.saving and launch.saving.shelf.make() else None
        variables = {**launch.variables, **({"LLAMA_ARG_SLOT_SAVE_PATH": str(saving.shelf.folder)} if saving else {})}
        serve = partial(process.serve, Path(program), variables=variables, name=launch.engine)
        async with contextlib.AsyncExitStack() as stack:
            # An older build of the user's knows neither that variable nor the length of a draft.
            try:
                engine = await stack.enter_async_context(serve(options))
            except Problem as problem:
                if f"invalid argument: {DRAFT_FLAG}" not in problem.cause:
                    raise
                engine = await stack.enter_async_context(serve(without_drafting(options)))
            yield WithPrefixes(engine, saving) if saving and await engine.slot("erase") else engine
        return
    from tokenizers import Tokenizer

    command, mounts = [*launch.command, "--uds"], launch.mounts
    async with running("vLLM", command, launch.variables, network=bool(mounts), mounts=mounts) as server:
        tokenizer = await asyncio.to_thread(Tokenizer.from_file, Path(launch.model) / "tokenizer.json")
        yield Vllm(server, launch.context, await asyncio.to_thread(tokenizer.compile))
