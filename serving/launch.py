"""An engine's launch as plain data, which can be sent to another process, and carrying it out."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.serving.engine import Engine, OutOfMemory
from inhouse.serving.llama import process
from inhouse.serving.probe import require_grammars
from inhouse.serving.shared_engine import SharedEngine

__all__ = ["Launch", "OutOfMemory", "started"]


@dataclass(frozen=True)
class Launch:
    title: str
    command: tuple[str, ...]
    variables: Mapping[str, str]
    slots: int
    remedy: str = ""
    """For a failure to load, where a better one than the usual is known."""


@contextlib.asynccontextmanager
async def started(launch: Launch) -> AsyncIterator[Engine]:
    """A healthy engine that has been seen to enforce a grammar."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            server, *options = launch.command
            loaded = await stack.enter_async_context(process.serve(Path(server), options, launch.variables))
        except OutOfMemory:
            raise
        except Problem as problem:
            raise Problem(problem.cause, launch.remedy or problem.remedy) from problem
        engine = SharedEngine(loaded, launch.slots)
        await require_grammars(engine)
        yield engine
