"""The engine protocol, spoken to a pool: the daemon's, or one in this process."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing
from typing import Any, Protocol

from inhouse.hardware.errors import Problem
from inhouse.models.profile import Sampling
from inhouse.models.progress import Progress
from inhouse.runtime.daemon.pool import EngineReady, PoolNotice
from inhouse.runtime.daemon.request import EngineRequest, serves
from inhouse.runtime.daemon.wire import Lost
from inhouse.serving.engines.image_tokens import Piece
from inhouse.serving.engines.launch import OutOfMemory
from inhouse.serving.engines.protocol import Chunk, Constraint, End

WARM = ", which is already loaded."


class PoolClient(Protocol):
    def stream(self, name: str, *arguments: Any) -> AsyncGenerator[Any]: ...


class PooledEngine:
    def __init__(
        self, pool: PoolClient, request: EngineRequest, lower: Callable[[int], EngineRequest], progress: Progress
    ) -> None:
        """Nothing loads before the first call. `lower` returns the request that is so many steps down the plan."""
        self._pool = pool
        self._planned = request
        self._request = request
        self._lower = lower
        self._progress = progress
        self._loaded_context = request.context
        self.slots = request.launch.slots
        """How many slots the engine has, which may have been loaded for a server."""
        self.sees = request.launch.sees
        self._hold: asyncio.Task[None] | None = None
        self._was_held = False
        self._replanning = asyncio.Lock()

    @property
    def context(self) -> int:
        return self._loaded_context

    async def tokenize(self, pieces: Sequence[Piece]) -> list[int]:
        (ids,) = [item async for item in self._call("tokenize", list(pieces))]
        return list(ids)

    def generate(
        self,
        ids: Sequence[int],
        sampling: Sampling,
        max_tokens: int,
        constraint: Constraint | None = None,
        fixed: Sequence[int] = (),
    ) -> AsyncGenerator[Chunk | End]:
        return self._call("generate", list(ids), sampling, max_tokens, constraint, tuple(fixed))

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Load the engine now, and keep it from being unloaded as idle."""
        ready: EngineReady
        (ready,) = [item async for item in self._call("load")]
        if ready.was_warm and not self._was_held:
            self._progress.note(f"Using {ready.title}{WARM}")
        self._was_held = True
        try:
            await self._take_hold()
            yield
        finally:
            if hold := self._hold:
                self._hold = None
                hold.cancel()
                await asyncio.wait([hold])

    async def _take_hold(self) -> None:
        settled = asyncio.Event()

        async def holding() -> None:
            with contextlib.suppress(Problem, OSError):  # The next call reports it.
                async with aclosing(self._pool.stream("hold", self._request)) as hold:
                    async for _ in hold:
                        settled.set()

        self._hold = asyncio.create_task(holding())
        self._hold.add_done_callback(lambda _: settled.set())
        await settled.wait()

    async def _call(self, name: str, *arguments: object) -> AsyncGenerator[Any]:
        may_repeat = True
        while True:
            request = self._request
            if self._hold and self._hold.done():  # It ended with its daemon.
                await self._take_hold()
            try:
                with contextlib.ExitStack() as step:
                    async with aclosing(self._pool.stream(name, request, *arguments)) as values:
                        async for value in values:
                            if isinstance(value, EngineReady):
                                self._adopt(value, request)
                                if name == "load":
                                    yield value
                            elif not isinstance(value, PoolNotice):
                                may_repeat &= isinstance(value, Chunk) and bool(value.reading)
                                yield value
                            elif value.is_step and name == "load":  # After loading, the run draws on the terminal.
                                step.close()
                                step.enter_context(self._progress.step(value.text))
                            else:
                                self._progress.note(f"{value.text}." if value.is_step else value.text)
                return
            except OutOfMemory as failure:
                await self._step_down(request, failure)
            except Lost:
                if not may_repeat:
                    raise
                may_repeat = False

    def _adopt(self, ready: EngineReady, request: EngineRequest) -> None:
        """Take on the limits of the engine that answers. A step down lasts only for as long as that stays loaded."""
        self._loaded_context = min(ready.context, request.context)
        self.slots = ready.slots
        self.sees = ready.sees and request.launch.sees
        if serves(request, self._planned):
            self._request = self._planned

    async def _step_down(self, failed: EngineRequest, failure: OutOfMemory) -> None:
        async with self._replanning:
            try:
                if self._request is failed:
                    self._request = await asyncio.to_thread(self._lower, failed.steps_down + 1)
            except Problem as problem:
                raise Problem(f"{problem.cause}\n{failure.cause}", failure.remedy) from problem
