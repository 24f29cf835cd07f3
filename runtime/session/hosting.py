"""A conversation on a thread of its own, for a server whose loop must not wait on checkpoints or downloads."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import TypeVar

from inhouse.agent.events import Answered, Asked, Event, Finished
from inhouse.agent.extensions.slash import Command
from inhouse.agent.user import Ask
from inhouse.models.progress import Advance
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.serving.chat import Delta


@dataclass(frozen=True)
class Status:
    """News that is no part of a run's record: a download, a model being loaded, a warning."""

    text: str
    share: float | None = None
    """Of slow work that is done, from 0 to 1. None for a plain note."""


Item = Event | Delta | Status
T = TypeVar("T")


class Hosted:
    """Made and used on one event loop, on which `show` and `ask` are called too. It runs one turn at a time."""

    def __init__(self, make: Callable[[Frontend], Conversation], show: Callable[[Item], None], ask: Ask) -> None:
        self._make, self._show, self._ask = make, show, ask
        self._home, self._loop = asyncio.get_running_loop(), asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._live, daemon=True)
        self._thread.start()
        self._turn, self._stopping = asyncio.Lock(), False
        self.talk: Conversation | None = None

    async def say(self, task: str, check: str | None = None, *, plan: bool | None = None) -> Finished:
        """When it is cancelled, it first waits until the turn's last event has been shown."""

        async def saying() -> Finished:
            return await self._made().say(task, check, plan=plan)

        return await self._over_there(saying)

    async def commands(self) -> list[Command]:
        async def listing() -> list[Command]:
            return await self._made().commands()

        return await self._over_there(listing)

    async def aclose(self) -> None:
        async def closing() -> None:
            if self.talk:
                await self.talk.aclose()

        try:
            await self._over_there(closing)
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)

    def note(self, text: str) -> None:
        self._pass_on(Status(text))

    @contextlib.contextmanager
    def step(self, title: str) -> Iterator[Advance]:
        shown = -1.0

        def advance(share: float) -> None:
            nonlocal shown
            if self._stopping and threading.current_thread() is self._thread:  # A download never awaits.
                raise asyncio.CancelledError
            if share - shown >= 0.01:
                self._pass_on(Status(title, shown := min(share, 0.99)))

        advance(0)
        try:
            yield advance
        finally:
            self._pass_on(Status(title, 1))

    def _made(self) -> Conversation:
        self.talk = self.talk or self._make(Frontend(self._pass_on, self._put, self))
        return self.talk

    async def _over_there(self, work: Callable[[], Coroutine[None, None, T]]) -> T:
        async with self._turn:
            self._stopping, ended = False, asyncio.Event()
            task: asyncio.Task[T]

            def begin() -> None:
                nonlocal task
                task = self._loop.create_task(work())
                task.add_done_callback(lambda _: self._home.call_soon_threadsafe(ended.set))

            def cancel() -> None:
                task.cancel()

            self._loop.call_soon_threadsafe(begin)
            while not ended.is_set():
                try:
                    await ended.wait()
                except asyncio.CancelledError:
                    if not self._stopping:
                        self._stopping = True
                        self._loop.call_soon_threadsafe(cancel)
            if self._stopping:
                raise asyncio.CancelledError
            return task.result()

    def _live(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()

    def _pass_on(self, item: Item) -> None:
        self._home.call_soon_threadsafe(self._show, item)

    async def _put(self, asked: Asked) -> Answered:
        async def asking() -> Answered:
            return await self._ask(asked)

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asking(), self._home))
