"""The engine protocol, spoken to a pool: the daemon's, or one in this process."""

import asyncio
import contextlib
import os
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing
from typing import Any, Protocol

from inhouse.hardware.errors import Problem
from inhouse.models.profile import Sampling
from inhouse.models.progress import Progress
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.daemon.pool import News, Ready
from inhouse.runtime.daemon.request import RAM, EngineRequest
from inhouse.runtime.daemon.wire import Lost
from inhouse.runtime.provisioning.launching import Prepared
from inhouse.serving.engines.launch import OutOfMemory
from inhouse.serving.engines.protocol import Chunk, Constraint, End

WARM = ", which is already loaded."


class Calls(Protocol):
    def stream(self, name: str, *arguments: Any) -> AsyncGenerator[Any]: ...


def order_for(ready: Prepared, settings: Settings, slots: int, steps_down: int, *, is_firm: bool) -> EngineRequest:
    plan, weights = ready.plan, ready.file.path.resolve()
    needs, room = Counter[str](), Counter[str]()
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


class PooledEngine:
    def __init__(
        self, pool: Calls, order: EngineRequest, lower: Callable[[int], EngineRequest], progress: Progress
    ) -> None:
        """`lower` gives the order that is so many steps down the plan. Nothing loads before the first call."""
        self._pool, self._order, self._lower, self._progress = pool, order, lower, progress
        self._loaded_context = order.context
        self.slots = order.launch.slots
        """Of the engine that serves it, which may have been loaded for a server."""
        self._hold: asyncio.Task[None] | None = None
        self._was_held = False
        self._replanning = asyncio.Lock()

    @property
    def context(self) -> int:
        return min(self._order.context, self._loaded_context)

    async def tokenize(self, pieces: Sequence[str]) -> list[int]:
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
        """Load it now, and keep it from being unloaded as idle."""
        ready: Ready
        (ready,) = [item async for item in self._call("load")]
        self._loaded_context, self.slots = ready.context, ready.slots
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
                async with aclosing(self._pool.stream("hold", self._order)) as hold:
                    async for _ in hold:
                        settled.set()

        self._hold = asyncio.create_task(holding())
        self._hold.add_done_callback(lambda _: settled.set())
        await settled.wait()

    async def _call(self, name: str, *arguments: object) -> AsyncGenerator[Any]:
        may_repeat = True
        while True:
            order = self._order
            if self._hold and self._hold.done():  # It ended with its daemon.
                await self._take_hold()
            try:
                with contextlib.ExitStack() as step:
                    async with aclosing(self._pool.stream(name, order, *arguments)) as values:
                        async for value in values:
                            if not isinstance(value, News):
                                may_repeat &= isinstance(value, Chunk) and bool(value.reading)
                                yield value
                            elif value.is_step and name == "load":  # Later the terminal is the run's.
                                step.close()
                                step.enter_context(self._progress.step(value.text))
                            else:
                                self._progress.note(value.text + "." * value.is_step)
                return
            except OutOfMemory as failure:
                await self._step_down(order, failure)
            except Lost:
                if not may_repeat:
                    raise
                may_repeat = False

    async def _step_down(self, failed: EngineRequest, failure: OutOfMemory) -> None:
        async with self._replanning:
            try:
                if self._order is failed:
                    self._order = await asyncio.to_thread(self._lower, failed.steps_down + 1)
            except Problem as problem:
                raise Problem(f"{problem.cause}\n{failure.cause}", failure.remedy) from problem
