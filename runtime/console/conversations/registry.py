"""The conversations that the server holds open, with their sandboxes and what the user has allowed in them."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.console.conversations.live import Live, Terms
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.history import SessionRecord
from inhouse.serving.chat import Usage

IDLE_SECONDS, MOST_IDLE = 1800, 8


@dataclass
class ConversationRegistry:
    make: Callable[[str, Terms, SessionRecord | None, Frontend], Conversation]
    count: Callable[[Usage], None]
    lives: list[Live] = field(default_factory=list)
    _closing: set[asyncio.Task[None]] = field(default_factory=set)

    def find(self, name: str) -> Live | None:
        return next((live for live in self.lives if live.conversation == name), None)

    def open(self, name: str, terms: Terms, last: SessionRecord | None) -> Live:
        """For the turn that follows `last`, which may have been taken at a terminal."""
        live = self.find(name)
        if (live and live.is_busy) or any(each.is_busy and each.terms.folder == terms.folder for each in self.lives):
            raise Refusal("A task is still running in this folder. Wait for it to end, or stop it.", 409)
        if live and live.terms == terms and (talk := live.hosted.conversation) and _file(talk.last) == _file(last):
            return live
        if live:
            self._close(live)
        self.lives.append(Live(name, terms, partial(self.make, name, terms, last), self.count))
        return self.lives[-1]

    def sweep(self) -> None:
        """A conversation that has been closed goes on from its log."""
        idle = sorted((live for live in self.lives if not live.is_busy), key=lambda live: -live.used)
        for rank, live in enumerate(idle):
            if rank >= MOST_IDLE or time.monotonic() - live.used > IDLE_SECONDS:
                self._close(live)

    async def aclose(self) -> None:
        for live in list(self.lives):
            self._close(live)
        await asyncio.gather(*self._closing, return_exceptions=True)

    def _close(self, live: Live) -> None:
        self.lives.remove(live)
        live.changed.set()
        self._closing.add(closing := asyncio.create_task(live.aclose()))
        closing.add_done_callback(self._closing.remove)


def _file(record: SessionRecord | None) -> Path | None:
    return record.file if record else None
