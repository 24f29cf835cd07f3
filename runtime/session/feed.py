"""A hosted conversation for a client that pulls: one queue, in which a question keeps its place among the events."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from inhouse.agent.events import Answered, Asked, Finished
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.hosting import HostedConversation, Item


@dataclass(frozen=True)
class Question:
    asked: Asked
    reply: asyncio.Future[Answered]
    """The reply is cancelled if the turn is stopped first."""

    def answer(self, answer: Answered) -> None:
        if not self.reply.done():
            self.reply.set_result(answer)


class Feed:
    def __init__(self, make: Callable[[Frontend], Conversation]) -> None:
        self._items = asyncio.Queue[Item | Question | None]()
        self._turn: asyncio.Task[Finished] | None = None
        self._check: str | None = None
        self._changed: dict[str, object] = {}
        self.is_stopped = False
        self.hosted = HostedConversation(make, self._items.put_nowait, self._ask)

    @property
    def is_busy(self) -> bool:
        """Say whether a turn has begun that has not yet been pulled to its end or dropped."""
        return self._turn is not None

    def begin(self, task: str, check: str | None, **changed: object) -> None:
        assert not self._turn
        self._check = check
        self._changed = changed
        self.is_stopped = False
        self._turn = asyncio.create_task(self.hosted.say(task, check, **changed))
        self._turn.add_done_callback(lambda _: self._items.put_nowait(None))

    async def pull(self) -> Item | Question | None:
        """Return the turn's next item, or None at its end. Raise what the turn raised.

        Messages that were queued too late for the turn begin another, whose items follow.
        """
        if not self._turn:  # It was dropped, with its None, while the last item was being dealt with.
            return None
        item = await self._items.get()
        turn = self._turn
        if item is None and turn:
            self._turn = None
            late = self.hosted.queue.take_all()
            if not turn.cancelled():
                turn.result()
            if late and not self.is_stopped:
                self.begin(late, self._check, **self._changed)
                return await self.pull()
        return item

    def stop(self) -> None:
        """Stop the turn. Its last events can still be pulled, and the messages that wait are dropped."""
        self.is_stopped = True
        if self._turn:
            self._turn.cancel()

    async def drop(self) -> None:
        """Stop the turn, and leave the rest of it unread."""
        if turn := self._turn:
            self.stop()
            self.hosted.queue.take_all()
            await asyncio.wait([turn])
            if not turn.cancelled():
                turn.exception()  # asyncio logs an exception that nobody has retrieved.
            while not self._items.empty():  # Whoever is pulling has been woken by now.
                self._items.get_nowait()
            self._turn = None

    async def aclose(self) -> None:
        await self.drop()
        await self.hosted.aclose()

    async def _ask(self, asked: Asked) -> Answered:
        question = Question(asked, asyncio.get_running_loop().create_future())
        self._items.put_nowait(question)
        return await question.reply
