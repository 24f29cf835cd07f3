"""The engines that are loaded: sharing them, swapping them, replacing one that has died and unloading idle ones."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inhouse.hardware.errors import Problem
from inhouse.runtime.daemon.request import EngineRequest, in_the_way, is_twin, serves, suits
from inhouse.serving.engines import launch
from inhouse.serving.engines.protocol import Chunk, End, Engine
from inhouse.serving.engines.speed import Speedometer

SETTLING_SECONDS = 1
"""That a new engine has before it can be swapped out. Two models that take turns would else load for each call."""


@dataclass(frozen=True)
class News:
    text: str
    is_step: bool = False
    """It lasts until the next value."""


@dataclass(frozen=True)
class Ready:
    title: str
    context: int
    was_warm: bool
    slots: int = 1


@dataclass(eq=False)
class Loaded:
    order: EngineRequest
    engine: Engine
    stack: contextlib.AsyncExitStack
    meter: Speedometer | None
    callers: list[int] = field(default_factory=list)
    since: float = field(default_factory=time.monotonic)
    used: float = field(default_factory=time.monotonic)
    is_draining: bool = False
    """Another model waits for its memory, so it takes no more calls."""
    is_stopped: bool = False
    """It goes as soon as it is not in use."""


class Pool:
    """Each call brings its order, so an engine that has gone, for whatever reason, is simply loaded again."""

    def __init__(self) -> None:
        self.loaded: list[Loaded] = []
        self._starting: list[EngineRequest] = []
        self._stopped: list[EngineRequest] = []
        """Of those that were starting."""
        self._holds: list[EngineRequest] = []
        self._ending: set[asyncio.Task[None]] = set()
        self._variables = set(os.environ)
        self._loading, self._changed = asyncio.Lock(), asyncio.Event()

    def stream(self, name: str, *arguments: Any) -> AsyncGenerator[Any]:
        return self._hold(*arguments) if name == "hold" else self._call(name, *arguments)

    @property
    def commands(self) -> list[int]:
        """The runs and servers that are under way."""
        return sorted({order.pid for order in (*self._holds, *self._starting)})

    def status(self) -> dict[str, Any]:
        def described(order: EngineRequest, state: str, users: Iterable[int], idle: float = 0) -> dict[str, Any]:
            about = {"model": order.name, "title": order.launch.title, "state": state, "context": order.context}
            more = {"slots": order.launch.slots, "memory": dict(order.needs), "idle_seconds": round(idle)}
            return about | more | {"users": sorted(set(users))}

        engines = [described(order, "loading", [order.pid]) for order in self._starting]
        for each in self.loaded:
            if users := self._users(each):
                engines.append(described(each.order, "in use", users))
            else:
                servers, idle = [hold.pid for hold in self._held(each)], time.monotonic() - each.used
                engines.append(described(each.order, "served" if servers else "idle", servers, idle))
        return {"pid": os.getpid(), "engines": engines}

    async def stop(self, name: str | None) -> None:
        for each in self.loaded:
            each.is_stopped |= name in (None, each.order.name)
        self._stopped = [order for order in self._starting if name in (None, order.name)]
        await self.sweep(float("inf"))

    async def sweep(self, idle_seconds: float) -> None:
        idle = [each for each in self.loaded if not self._held(each) and time.monotonic() - each.used >= idle_seconds]
        await self._unload([e for e in self.loaded if (e.is_stopped or e in idle) and not self._users(e)])

    async def close(self) -> None:
        await self._unload(self.loaded)

    async def _hold(self, order: EngineRequest) -> AsyncGenerator[bool]:
        """Lasts until it is cancelled."""
        self._holds.append(order)
        try:
            yield True
            await asyncio.Future()
        finally:
            self._holds.remove(order)
            self._touch(each for each in self.loaded if serves(each.order, order))

    async def _call(self, name: str, order: EngineRequest, *arguments: Any) -> AsyncGenerator[Any]:
        """A call that finds its engine dead is made once more, unless some of its answer has been given."""
        for may_repeat in (True, False):
            was_warm = True
            if not (found := self._find(order)):
                async with aclosing(self._obtain(order)) as steps:
                    async for step in steps:
                        if isinstance(step, Loaded):
                            found = step
                        else:
                            was_warm &= not step.is_step
                            yield step
            assert found
            found.callers.append(order.pid)
            try:
                if name == "generate":
                    async with aclosing(found.engine.generate(*arguments)) as output:
                        async for item in output:
                            may_repeat &= isinstance(item, Chunk) and bool(item.reading)
                            if isinstance(item, End) and found.meter and (complaint := found.meter.time(item.usage)):
                                yield News(complaint)
                            yield item
                elif name == "tokenize":
                    yield await found.engine.tokenize(*arguments)
                else:
                    await found.engine.tokenize([""])
                    yield Ready(found.order.launch.title, found.engine.context, was_warm, found.order.launch.slots)
                return
            except Problem:
                if found in self.loaded and await _answers(found.engine):
                    raise
                await self._unload([found])
                if not may_repeat:
                    raise
            finally:
                found.callers.remove(order.pid)
                self._touch([found])
            yield News(f"{found.order.launch.title} has died, and is started again.")

    def _find(self, order: EngineRequest) -> Loaded | None:
        """One that falls short, as in slots, is shared for as long as a run has it."""
        able = [each for each in self.loaded if serves(each.order, order) and not each.is_draining]
        best = [each for each in able if suits(each.order, order)] or [each for each in able if self._runs(each)]
        return best[0] if best else None

    async def _obtain(self, order: EngineRequest) -> AsyncGenerator[News | Loaded]:
        """Ends with the engine. One loads at a time, so two commands that start at once share the first."""
        said = ""
        while True:
            if self._starting:
                yield News(f"Waiting for {self._starting[0].launch.title}, which is starting", is_step=True)
            async with self._loading:
                if found := self._find(order):
                    yield found
                    return
                changed, going = self._changed, self._going(order)
                if not (kept := [each for each in going if self._runs(each)]):
                    if not await self._drain(going):
                        continue
                    await self._unload(going)
                    for each in going:
                        why = "to load it as is now asked" if is_twin(each.order, order) else "to make room"
                        yield News(f"Unloaded {each.order.name} {why}.")
                    yield News(f"Starting {order.launch.title}", is_step=True)
                    yield await self._load(order)
                    return
            pids = ", ".join(map(str, self._runs(kept[0])))
            cause = f"{order.name} does not fit beside {kept[0].order.name}, which is in use (pid {pids})."
            if not order.is_firm:
                raise Problem(cause, "Try again when that command has ended, or use its model.")
            if cause != said:
                yield News(f"{(said := cause)} Waiting for that to end.")
            await changed.wait()

    def _going(self, order: EngineRequest) -> list[Loaded]:
        """What a new engine replaces: its twin that fell short, and then those that were least lately used."""
        twins = [each for each in self.loaded if is_twin(each.order, order) and not self._runs(each)]
        others = [each for each in self.loaded if each not in twins]
        others.sort(key=lambda each: (bool(self._runs(each)), bool(each.callers), each.used))
        return twins + [others[at] for at in in_the_way(order, [each.order for each in others])]

    async def _drain(self, going: Sequence[Loaded]) -> bool:
        """Let their calls end. False if a run has taken one of them meanwhile."""
        await asyncio.sleep(max((each.since + SETTLING_SECONDS - time.monotonic() for each in going), default=0))
        try:
            for each in going:
                each.is_draining = True
            while not any(map(self._runs, going)):
                if not any(each.callers for each in going):
                    return True
                await self._changed.wait()
            return False
        finally:
            for each in going:
                each.is_draining = False

    async def _load(self, order: EngineRequest) -> Loaded:
        for name in self._variables - order.environment.keys():  # An engine inherits those of the command that asks.
            os.environ.pop(name, None)
        os.environ.update(order.environment)
        self._variables = set(order.environment)
        self._starting.append(order)
        stack = contextlib.AsyncExitStack()
        try:
            try:
                engine = await stack.enter_async_context(launch.started(order.launch))
            except launch.OutOfMemory:
                if not (spare := [each for each in self.loaded if not self._users(each)]):
                    raise
                await self._unload(spare)
                engine = await stack.enter_async_context(launch.started(order.launch))
        finally:
            self._starting.remove(order)
        record, is_stopped = order.launch.speed_record, any(order is each for each in self._stopped)
        meter = Speedometer(Path(record), order.launch.title, order.launch.speed) if record else None
        self.loaded.append(Loaded(order, engine, stack, meter, is_stopped=is_stopped))
        self._touch([])
        return self.loaded[-1]

    async def _unload(self, going: Sequence[Loaded]) -> None:
        """Returns when their memory is free, and that of any others that are on their way out."""
        for each in [each for each in going if each in self.loaded]:
            self.loaded.remove(each)
            self._ending.add(ending := asyncio.create_task(each.stack.aclose()))
            ending.add_done_callback(self._ending.remove)
            self._touch([])
        if self._ending:
            await asyncio.wait(self._ending)

    def _held(self, each: Loaded) -> list[EngineRequest]:
        return [hold for hold in self._holds if serves(each.order, hold)]

    def _runs(self, each: Loaded) -> list[int]:
        return [hold.pid for hold in self._held(each) if hold.is_firm]

    def _users(self, each: Loaded) -> list[int]:
        return self._runs(each) + each.callers

    def _touch(self, used: Iterable[Loaded]) -> None:
        for each in used:
            each.used = time.monotonic()
        self._changed.set()
        self._changed = asyncio.Event()


async def _answers(engine: Engine) -> bool:
    try:
        await engine.tokenize([""])
    except Problem:
        return False
    return True
