"""The conversations that the server holds open, with their sandboxes and what the user has allowed in them."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.console.conversations.live import ConversationOptions, LiveConversation
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.history import SessionRecord
from inhouse.serving.chat import Usage

IDLE_SECONDS = 1800
MOST_IDLE = 8


@dataclass
class ConversationRegistry:
    make: Callable[[str, ConversationOptions, SessionRecord | None, Frontend], Conversation]
    count: Callable[[Usage], None]
    conversations: list[LiveConversation] = field(default_factory=list)
    _closing: set[asyncio.Task[None]] = field(default_factory=set)

    def find(self, name: str) -> LiveConversation | None:
        return next((live for live in self.conversations if live.conversation == name), None)

    def open(self, name: str, terms: ConversationOptions, last: SessionRecord | None) -> LiveConversation:
        """Return a conversation for the turn that follows `last`, which may have been taken at a terminal."""
        live = self.find(name)
        if (live and live.is_busy) or any(
            each.is_busy and each.terms.folder == terms.folder for each in self.conversations
        ):
            raise Refusal("A task is still running in this folder. Wait for it to end, or stop it.", 409)
        if live and live.terms == terms:
            held = live.hosted.conversation
            if held and _file(held.last) == _file(last):
                return live
        if live:
            self._close(live)
        self.conversations.append(LiveConversation(name, terms, partial(self.make, name, terms, last), self.count))
        return self.conversations[-1]

    def sweep(self) -> None:
        """Close the conversations that have been idle for long. One that has been closed goes on from its log."""
        idle = sorted((live for live in self.conversations if not live.is_busy), key=lambda live: -live.used)
        for rank, live in enumerate(idle):
            if rank >= MOST_IDLE or time.monotonic() - live.used > IDLE_SECONDS:
                self._close(live)

    async def aclose(self) -> None:
        for live in list(self.conversations):
            self._close(live)
        await asyncio.gather(*self._closing, return_exceptions=True)

    def _close(self, live: LiveConversation) -> None:
        self.conversations.remove(live)
        live.changed.set()
        closing = asyncio.create_task(live.aclose())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.remove)


def _file(record: SessionRecord | None) -> Path | None:
    return record.file if record else None
