"""A conversation that the server holds, and what a page must know of it that is in no log."""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from inhouse.agent.events import Answered, Asked, Finished, RunStarted
from inhouse.agent.log import to_fields
from inhouse.agent.run.limits import total_usage
from inhouse.hardware.errors import Problem
from inhouse.runtime.api.errors import Refusal, refusal_of
from inhouse.runtime.daemon.pooled_engine import WARM
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.hosting import HostedConversation, Item, Status
from inhouse.serving.chat import Delta, Usage
from inhouse.serving.wire import Json

NOTES = 20


@dataclass(frozen=True)
class ConversationOptions:
    """What a conversation cannot change without being opened anew."""

    folder: Path
    model: str
    yes: bool


@dataclass(frozen=True)
class PendingQuestion:
    id: str
    """An answer names this id, so that a page which is behind cannot approve the next question."""
    asked: Asked
    answer: asyncio.Future[Answered]


class LiveConversation:
    def __init__(
        self,
        name: str,
        terms: ConversationOptions,
        make: Callable[[Frontend], Conversation],
        count: Callable[[Usage], None],
    ) -> None:
        self.conversation = name
        self.terms = terms
        self._count = count
        self.hosted = HostedConversation(make, self._show, self._ask)
        self.changed = asyncio.Event()
        self.recorded = 0
        self.used = time.monotonic()
        self.draft: list[Delta] = []
        """This is the reply that is being written. Each reply has a list of its own."""
        self.question: PendingQuestion | None = None
        self.task = ""
        """This is the task that has been given, and is not yet in a log."""
        self._turn: asyncio.Task[Finished] | None = None
        self._step: Status | None = None
        self._notes: list[str] = []
        self._problem = ""

    @property
    def is_busy(self) -> bool:
        return self._turn is not None

    def state(self) -> Json:
        question = None
        if self.question:
            question = to_fields(self.question.asked) | {"id": self.question.id}
        return {
            "busy": self.is_busy,
            "stopping": bool(self._turn and self._turn.cancelling()),
            "task": self.task,
            "queued": list(self.hosted.queue.waiting.items()),
            "step": asdict(self._step) if self._step else None,
            "notes": self._notes[-NOTES:],
            "problem": self._problem,
            "question": question,
            "model": self.terms.model,
            "yes": self.terms.yes,
        }

    def say(self, task: str, check: str | None, **changed: object) -> None:
        """Begin a turn. It belongs to no request, and so outlives the page."""
        self.task = task
        self._notes = []
        self._problem = ""
        self._turn = asyncio.create_task(self.hosted.say(task, check, **changed))
        self._turn.add_done_callback(partial(self._ended, lambda late: self.say(late, check, **changed)))
        self._wake()

    def steer(self, message: str) -> None:
        """Queue a message for the running turn. If that ends or is stopped first, the message begins the next."""
        self.hosted.queue.add(message)
        self._wake()

    def take_back(self, number: int) -> None:
        if not self.hosted.queue.remove(number):
            raise Refusal("That message is no longer queued.", 409)
        self._wake()

    def stop(self) -> None:
        if self._turn:
            self._turn.cancel()
            self._wake()

    def answer(self, name: str, answered: Answered) -> None:
        if not self.question or self.question.id != name or self.question.answer.done():
            raise Refusal("That question is no longer open.", 409)
        self.question.answer.set_result(answered)

    async def aclose(self) -> None:
        if self._turn:
            self.hosted.queue.take_all()
            self.stop()
            await asyncio.wait([self._turn])
        await self.hosted.aclose()

    async def _ask(self, asked: Asked) -> Answered:
        self.question = PendingQuestion(secrets.token_hex(8), asked, asyncio.Future())
        self._wake()
        try:
            return await self.question.answer
        finally:
            self.question = None
            self._wake()

    def _show(self, item: Item) -> None:
        if isinstance(item, Status):
            if item.share is None:
                if not item.text.endswith(WARM):  # The page names the model anyway.
                    self._notes.append(item.text)
            else:
                self._step = item if item.share < 1 else None
        elif isinstance(item, Delta):
            self.draft.append(item)
        else:
            self.recorded += 1
            self.draft = []
            if isinstance(item, RunStarted):
                self.task = ""
            usage = total_usage([item])
            if usage != Usage():
                self._count(usage)
        self._wake()

    def _ended(self, say_next: Callable[[str], None], turn: asyncio.Task[Finished]) -> None:
        if turn.cancelled():
            self._problem = "It was stopped before it began." if self.task else ""
        elif isinstance(error := turn.exception(), Exception):
            self._problem = str(error if isinstance(error, Problem) else refusal_of(error))
        self._turn = None
        self._step = None
        self.draft = []
        self.recorded += 1
        self.used = time.monotonic()
        late = self.hosted.queue.take_all()
        if late and self._problem:  # The page gets it back, after the task if that never began.
            self.task = f"{self.task}\n\n{late}".strip()
        elif late:
            say_next(late)
        self._wake()

    def _wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()
