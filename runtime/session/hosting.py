"""A conversation on a thread of its own, for a server whose loop must not wait on checkpoints or downloads.

anyio's blocking portal would not do here. Its calls block the server's loop while the thread is busy, and its
cancellation repeats at every await, which would cut a turn's cleanup short.
"""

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
from inhouse.runtime.session import committing
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.jobs import Jobs
from inhouse.runtime.session.message_queue import MessageQueue
from inhouse.serving.chat import Delta


@dataclass(frozen=True)
class Status:
    """A message that is no part of a run's record: a download, a model being loaded, a warning."""

    text: str
    share: float | None = None
    """How much of slow work is done, from 0 to 1. It is None for a plain note."""


Item = Event | Delta | Status
T = TypeVar("T")


class HostedConversation:
    """Runs one turn at a time. It is made and used on one event loop, its home, where `show` and `ask` are called."""

    def __init__(self, make: Callable[[Frontend], Conversation], show: Callable[[Item], None], ask: Ask) -> None:
        self._make = make
        self._show = show
        self._ask = ask
        self._home = asyncio.get_running_loop()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._thread.start()
        self._turn = asyncio.Lock()
        self._stopping = False
        self.conversation: Conversation | None = None
        self.queue = MessageQueue()
        self._branch: Branch | None = None

    async def say(self, task: str, check: str | None = None, **changed: object) -> Finished:
        """Run a turn. When it is cancelled, it first waits until the turn's last event has been shown."""

        async def saying() -> Finished:
            return await self._get_conversation().say(task, check, **changed)

        return await self._run_on_thread(saying)

    def go_on_in(self, branch: Branch) -> None:
        """Have the next turn belong to a branch, also if the conversation is not loaded yet. Call it between turns."""
        self._branch = branch
        if self.conversation:
            self.conversation.go_on_in(branch)

    @property
    def jobs(self) -> Jobs:
        """The conversation's background jobs. There are none until it is loaded."""
        return self.conversation.jobs if self.conversation else Jobs(self.note)

    async def add_folder(self, name: str) -> str:
        """Carry out /add-dir, also if the conversation is not loaded yet."""

        async def adding() -> str:
            return self._get_conversation().add_folder(name)

        return await self._run_on_thread(adding)

    async def commands(self) -> list[Command]:
        async def listing() -> list[Command]:
            return await self._get_conversation().commands()

        return await self._run_on_thread(listing)

    async def draft_commit(self, message: str) -> committing.CommitDraft:
        return await self._run_on_thread(lambda: committing.draft(self._get_conversation(), message))

    async def aclose(self) -> None:
        async def closing() -> None:
            if self.conversation:
                await self.conversation.aclose()

        try:
            await self._run_on_thread(closing)
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)

    def note(self, text: str) -> None:
        self._show_at_home(Status(text))

    @contextlib.contextmanager
    def step(self, title: str) -> Iterator[Advance]:
        shown = -1.0

        def advance(share: float) -> None:
            nonlocal shown
            if self._stopping and threading.current_thread() is self._thread:  # A download never awaits.
                raise asyncio.CancelledError
            if share - shown >= 0.01:
                shown = min(share, 0.99)
                self._show_at_home(Status(title, shown))

        advance(0)
        try:
            yield advance
        finally:
            self._show_at_home(Status(title, 1))

    def _get_conversation(self) -> Conversation:
        if self.conversation is None:
            self.conversation = self._make(Frontend(self._show_at_home, self._ask_at_home, self, self.queue))
            if self._branch:
                self.conversation.go_on_in(self._branch)
        return self.conversation

    async def _run_on_thread(self, work: Callable[[], Coroutine[None, None, T]]) -> T:
        async with self._turn:
            self._stopping = False
            ended = asyncio.Event()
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

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()

    def _show_at_home(self, item: Item) -> None:
        self._home.call_soon_threadsafe(self._show, item)

    async def _ask_at_home(self, asked: Asked) -> Answered:
        async def asking() -> Answered:
            return await self._ask(asked)

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asking(), self._home))
