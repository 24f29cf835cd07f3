"""An engine's launch as plain data, which can be sent to another process, and carrying it out."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.models.metadata.gguf_file import read_contents
from inhouse.models.metadata.safetensors_folder import read_folder
from inhouse.serving.engines.llama import process
from inhouse.serving.engines.llama.prefixes import PrefixSaving, PrefixSavingEngine
from inhouse.serving.engines.probe import FirstLoad, require_grammars
from inhouse.serving.engines.process import running
from inhouse.serving.engines.protocol import Engine, OutOfMemory, UnsupportedBuild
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
    """What to advise if the model fails to load, where something better than the usual advice is known."""
    engine: str = "llama-server"
    model: str = ""
    """The path of the model's weights."""
    context: int = 0
    mounts: Mapping[str, str] = field(default_factory=dict)
    """The folders to mount on each host of a cluster, by where they appear. Only a cluster's engine has the network."""
    speed: float = 0
    """How many tokens a second to expect."""
    speed_record: str = ""
    """The file that keeps the best speed that this launch has reached."""
    saving: PrefixSaving | None = None
    first_load: FirstLoad | None = None
    sees: bool = False


@contextlib.asynccontextmanager
async def started(launch: Launch) -> AsyncIterator[Engine]:
    """Start the engine, and yield it once it is healthy and has been seen to enforce a grammar."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            engine = await stack.enter_async_context(loaded(launch))
        except (OutOfMemory, UnsupportedBuild):
            raise
        except Problem as problem:
            remedy = launch.remedy or problem.remedy
            if launch.sees:
                remedy += "\nTo load the model without its encoder for images, set INHOUSE_SIGHT=false."
            raise Problem(problem.cause, remedy) from problem
        await require_grammars(engine)
        yield SharedEngine(engine, launch.slots, makes_room=launch.engine == "vllm")


@contextlib.asynccontextmanager
async def loaded(launch: Launch) -> AsyncIterator[Engine]:
    """Start the engine, and yield its client once it is healthy."""
    start = _start_vllm if launch.engine == "vllm" else _start_llama_server
    async with start(launch) as engine:
        yield engine


@contextlib.asynccontextmanager
async def _start_llama_server(launch: Launch) -> AsyncIterator[Engine]:
    """Start llama-server, or the worker, which speaks its protocol."""
    program, *options = launch.command
    saving = launch.saving if launch.saving and launch.saving.states.make() else None
    if saving:
        options += ["--slot-save-path", str(saving.states.folder)]
    async with process.serve(Path(program), options, launch.variables, launch.engine) as engine:
        if launch.sees:
            engine = await engine.seeing((await asyncio.to_thread(read_contents, Path(launch.model))).model)
        yield PrefixSavingEngine(engine, saving, launch.slots) if saving else engine


@contextlib.asynccontextmanager
async def _start_vllm(launch: Launch) -> AsyncIterator[Engine]:
    from tokenizers import Tokenizer

    command = [*launch.command, "--uds"]
    async with running("vLLM", command, launch.variables, network=bool(launch.mounts), mounts=launch.mounts) as server:
        tokenizer = await asyncio.to_thread(Tokenizer.from_file, Path(launch.model) / "tokenizer.json")
        compiled = await asyncio.to_thread(tokenizer.compile)
        engine = Vllm(server, launch.context, compiled, speculates="--speculative-config" in command)
        if launch.sees:
            engine = engine.seeing((await asyncio.to_thread(read_folder, Path(launch.model))).model)
        yield engine
