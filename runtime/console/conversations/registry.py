"""The conversations that the server holds open, with their sandboxes and what the user has allowed in them."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.console.conversations.live import ConversationOptions, LiveConversation
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.history import SessionRecord
from inhouse.serving.chat import Usage

IDLE_SECONDS = 1800
MOST_IDLE = 8


@dataclass
class ConversationRegistry:
    make: Callable[[Branch, ConversationOptions, Sequence[Path], Frontend], Conversation]
    count: Callable[[Usage], None]
    conversations: list[LiveConversation] = field(default_factory=list)
    _closing: set[asyncio.Task[None]] = field(default_factory=set)

    def find(self, name: str) -> LiveConversation | None:
        return next((live for live in self.conversations if live.conversation == name), None)

    async def open(self, branch: Branch, terms: ConversationOptions) -> LiveConversation:
        """Return a conversation for a branch's next turn. Its last one may have been taken at a terminal."""
        added = branch.added
        while live := self._find_idle(branch.name, terms.folder):
            if (held := live.hosted.conversation) and _file(held.last) == _file(branch.last):
                if live.terms == terms:
                    return live
                added = held.added
            await asyncio.wait([self._close(live)])  # It needs the folder's lock to record what its jobs wrote.
        make = partial(self.make, branch, terms, added)
        self.conversations.append(LiveConversation(branch.name, terms, make, self.count))
        return self.conversations[-1]

    def sweep(self) -> None:
        """Close the conversations that have been idle for long. One that has been closed goes on from its log."""
        idle = (live for live in self.conversations if not (live.is_busy or live.hosted.jobs.any_running))
        for rank, live in enumerate(sorted(idle, key=lambda live: -live.used)):
            if rank >= MOST_IDLE or time.monotonic() - live.used > IDLE_SECONDS:
                self._close(live)

    def record_job_writes(self) -> None:
        """Bring the logs up to date with what background jobs have written, for a diff or an undo. This blocks."""
        for live in list(self.conversations):
            if not live.is_busy:
                live.hosted.jobs.record_writes()

    async def aclose(self) -> None:
        for live in list(self.conversations):
            self._close(live)
        await asyncio.gather(*self._closing, return_exceptions=True)

    def _find_idle(self, name: str, folder: Path) -> LiveConversation | None:
        """Return a conversation if it is open. Refuse if it, or another in its folder, is at work."""
        if any(
            each.is_busy and (each.conversation == name or each.terms.folder == folder) for each in self.conversations
        ):
            raise Refusal("A task is still running in this folder. Wait for it to end, or stop it.", 409)
        return self.find(name)

    def _close(self, live: LiveConversation) -> asyncio.Task[None]:
        self.conversations.remove(live)
        live.changed.set()
        closing = asyncio.create_task(live.aclose())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.remove)
        return closing


def _file(record: SessionRecord | None) -> Path | None:
    return record.file if record else None
