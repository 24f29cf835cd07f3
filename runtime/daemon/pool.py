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
from inhouse.serving.engines.probe import nonsense
from inhouse.serving.engines.protocol import Chunk, End, Engine
from inhouse.serving.engines.speed import Speedometer

SETTLING_SECONDS = 1
"""How long a new engine is safe from being swapped out.

Without it, two models that take turns would load for each call.
"""


@dataclass(frozen=True)
class PoolNotice:
    text: str
    is_step: bool = False
    """Whether it announces slow work, which lasts until the next value."""


@dataclass(frozen=True)
class EngineReady:
    title: str
    context: int
    was_warm: bool
    slots: int = 1
    sees: bool = False


@dataclass(eq=False)
class LoadedEngine:
    request: EngineRequest
    engine: Engine
    stack: contextlib.AsyncExitStack
    meter: Speedometer | None
    calling_pids: list[int] = field(default_factory=list)
    since: float = field(default_factory=time.monotonic)
    used: float = field(default_factory=time.monotonic)
    is_draining: bool = False
    """Whether another model waits for its memory, in which case it takes no more calls."""
    is_stopped: bool = False
    """Whether it is to be unloaded as soon as it is not in use."""


class Pool:
    """The loaded engines. Each call brings its request, so an engine that has gone for any reason is loaded again."""

    def __init__(self) -> None:
        self.loaded: list[LoadedEngine] = []
        self._starting: list[EngineRequest] = []
        self._stopped: list[EngineRequest] = []
        """The engines that were told to stop while they were starting."""
        self._cancellers: dict[str, asyncio.Timeout] = {}
        """For each model that is starting, a timeout without a deadline. Giving it one cancels the load."""
        self._holds: list[EngineRequest] = []
        self._ending: set[asyncio.Task[None]] = set()
        self._variables = set(os.environ)
        self._loading = asyncio.Lock()
        self._changed = asyncio.Event()

    def stream(self, name: str, *arguments: Any) -> AsyncGenerator[Any]:
        return self._hold(*arguments) if name == "hold" else self._call(name, *arguments)

    @property
    def commands(self) -> list[int]:
        """Return the process ids of the runs and servers that are under way."""
        return sorted({request.pid for request in (*self._holds, *self._starting)})

    def status(self) -> dict[str, Any]:
        def described(request: EngineRequest, state: str, users: Iterable[int], idle: float = 0) -> dict[str, Any]:
            about = {"model": request.name, "title": request.launch.title, "state": state, "context": request.context}
            more = {"slots": request.launch.slots, "memory": dict(request.needs), "idle_seconds": round(idle)}
            return about | more | {"steps_down": request.steps_down, "users": sorted(set(users))}

        engines = [described(request, "loading", [request.pid]) for request in self._starting]
        for each in self.loaded:
            if users := self._users(each):
                engines.append(described(each.request, "in use", users))
            else:
                servers = [hold.pid for hold in self._held(each)]
                idle = time.monotonic() - each.used
                engines.append(described(each.request, "served" if servers else "idle", servers, idle))
        return {"pid": os.getpid(), "engines": engines}

    async def stop(self, name: str | None) -> None:
        """Unload one model or all, as soon as they are not in use. If the one that is named is loading, cancel that."""
        if name and (canceller := self._cancellers.get(name)):
            if not canceller.expired():
                canceller.reschedule(0)
            while self._cancellers.get(name) is canceller:
                await self._changed.wait()
        for each in self.loaded:
            each.is_stopped |= name in (None, each.request.name)
        self._stopped = [request for request in self._starting if name in (None, request.name)]
        await self.sweep(float("inf"))

    async def sweep(self, idle_seconds: float) -> None:
        idle = [each for each in self.loaded if not self._held(each) and time.monotonic() - each.used >= idle_seconds]
        await self._unload([e for e in self.loaded if (e.is_stopped or e in idle) and not self._users(e)])

    async def close(self) -> None:
        await self._unload(self.loaded)

    async def _hold(self, request: EngineRequest) -> AsyncGenerator[bool]:
        """Keep the requested engine from being unloaded as idle, until this call is cancelled."""
        self._holds.append(request)
        try:
            yield True
            await asyncio.Future()
        finally:
            self._holds.remove(request)
            self._touch(each for each in self.loaded if serves(each.request, request))

    async def _call(self, name: str, request: EngineRequest, *arguments: Any) -> AsyncGenerator[Any]:
        """Make one call to the engine, after saying which engine that is.

        If the engine is dead, the call is repeated, unless part of its answer was given.
        """
        for may_repeat in (True, False):
            was_warm = True
            if not (found := self._find(request)):
                async with aclosing(self._obtain(request)) as steps:
                    async for step in steps:
                        if isinstance(step, LoadedEngine):
                            found = step
                        else:
                            was_warm &= not step.is_step
                            yield step
            assert found
            found.calling_pids.append(request.pid)
            try:
                if name == "load":
                    await found.engine.tokenize([""])
                launch = found.request.launch
                yield EngineReady(launch.title, found.engine.context, was_warm, launch.slots, launch.sees)
                if name == "generate":
                    async with aclosing(found.engine.generate(*arguments)) as output:
                        async for item in output:
                            may_repeat &= isinstance(item, Chunk) and bool(item.reading)
                            if isinstance(item, End) and found.meter:
                                complaint = found.meter.time(item.usage)
                                if complaint:
                                    yield PoolNotice(complaint)
                            yield item
                elif name == "tokenize":
                    yield await found.engine.tokenize(*arguments)
                return
            except Problem:
                if found in self.loaded and await _is_alive(found.engine):
                    raise
                await self._unload([found])
                if not may_repeat:
                    raise
            finally:
                found.calling_pids.remove(request.pid)
                self._touch([found])
            yield PoolNotice(f"{found.request.launch.title} has died, and is started again.")

    def _find(self, request: EngineRequest) -> LoadedEngine | None:
        """Return a loaded engine that can serve the request.

        One that falls short, as in slots, is shared for as long as a run holds it.
        """
        able = [each for each in self.loaded if serves(each.request, request) and not each.is_draining]
        best = [each for each in able if suits(each.request, request)] or [each for each in able if self._runs(each)]
        return best[0] if best else None

    async def _obtain(self, request: EngineRequest) -> AsyncGenerator[PoolNotice | LoadedEngine]:
        """Yield notices and then the engine. Only one loads at a time, so two commands that start together share it."""
        announced = ""
        while True:
            if self._starting:
                yield PoolNotice(f"Waiting for {self._starting[0].launch.title}, which is starting", is_step=True)
            async with self._loading:
                if found := self._find(request):
                    yield found
                    return
                changed = self._changed
                leaving = self._to_unload(request)
                if not (kept := [each for each in leaving if self._runs(each)]):
                    if not await self._drain(leaving):
                        continue
                    await self._unload(leaving)
                    for each in leaving:
                        why = "to load it as is now asked" if is_twin(each.request, request) else "to make room"
                        yield PoolNotice(f"Unloaded {each.request.name} {why}.")
                    yield PoolNotice(f"Starting {request.launch.title}", is_step=True)
                    found = await self._load(request)
                    first_load = request.launch.first_load
                    if first_load and (warning := await nonsense(found.engine, request.launch.title, first_load)):
                        yield PoolNotice(warning)
                    yield found
                    return
            pids = ", ".join(map(str, self._runs(kept[0])))
            cause = f"{request.name} does not fit beside {kept[0].request.name}, which is in use (pid {pids})."
            if not request.is_firm:
                raise Problem(cause, "Try again when that command has ended, or use its model.")
            if cause != announced:
                announced = cause
                yield PoolNotice(f"{cause} Waiting for that to end.")
            await changed.wait()

    def _to_unload(self, request: EngineRequest) -> list[LoadedEngine]:
        """Return the engines that a new one replaces: its twin that fell short, then the least recently used."""
        twins = [each for each in self.loaded if is_twin(each.request, request) and not self._runs(each)]
        others = [each for each in self.loaded if each not in twins]
        others.sort(key=lambda each: (bool(self._runs(each)), bool(each.calling_pids), each.used))
        return twins + [others[at] for at in in_the_way(request, [each.request for each in others])]

    async def _drain(self, leaving: Sequence[LoadedEngine]) -> bool:
        """Wait for the engines' calls to end. Return False if a run has taken one of them meanwhile."""
        await asyncio.sleep(max((each.since + SETTLING_SECONDS - time.monotonic() for each in leaving), default=0))
        try:
            for each in leaving:
                each.is_draining = True
            while not any(map(self._runs, leaving)):
                if not any(each.calling_pids for each in leaving):
                    return True
                await self._changed.wait()
            return False
        finally:
            for each in leaving:
                each.is_draining = False

    async def _load(self, request: EngineRequest) -> LoadedEngine:
        for name in self._variables - request.environment.keys():  # An engine inherits those of the command that asks.
            os.environ.pop(name, None)
        os.environ.update(request.environment)
        self._variables = set(request.environment)
        self._starting.append(request)
        stack = contextlib.AsyncExitStack()
        try:
            async with asyncio.timeout(None) as self._cancellers[request.name]:
                engine = await self._start(request, stack)
        except TimeoutError:
            raise Problem(f"Loading {request.name} was cancelled.", "To load it, ask for it again.") from None
        finally:
            del self._cancellers[request.name]
            self._starting.remove(request)
            self._touch([])
        record = request.launch.speed_record
        is_stopped = any(request is each for each in self._stopped)
        meter = Speedometer(Path(record), request.launch.title, request.launch.speed) if record else None
        self.loaded.append(LoadedEngine(request, engine, stack, meter, is_stopped=is_stopped))
        self._touch([])
        return self.loaded[-1]

    async def _start(self, request: EngineRequest, stack: contextlib.AsyncExitStack) -> Engine:
        """Start an engine. If memory runs out, unload those that are not in use and try once more."""
        try:
            return await stack.enter_async_context(launch.started(request.launch))
        except launch.OutOfMemory:
            if not (spare := [each for each in self.loaded if not self._users(each)]):
                raise
            await self._unload(spare)
            return await stack.enter_async_context(launch.started(request.launch))

    async def _unload(self, leaving: Sequence[LoadedEngine]) -> None:
        """Unload the engines, and wait until their memory is free, and that of any others that are being unloaded."""
        for each in [each for each in leaving if each in self.loaded]:
            self.loaded.remove(each)
            ending = asyncio.create_task(each.stack.aclose())
            self._ending.add(ending)
            ending.add_done_callback(self._ending.remove)
            self._touch([])
        if self._ending:
            await asyncio.wait(self._ending)

    def _held(self, each: LoadedEngine) -> list[EngineRequest]:
        return [hold for hold in self._holds if serves(each.request, hold)]

    def _runs(self, each: LoadedEngine) -> list[int]:
        return [hold.pid for hold in self._held(each) if hold.is_firm]

    def _users(self, each: LoadedEngine) -> list[int]:
        return self._runs(each) + each.calling_pids

    def _touch(self, used: Iterable[LoadedEngine]) -> None:
        for each in used:
            each.used = time.monotonic()
        self._changed.set()
        self._changed = asyncio.Event()


async def _is_alive(engine: Engine) -> bool:
    try:
        await engine.tokenize([""])
    except Problem:
        return False
    return True
