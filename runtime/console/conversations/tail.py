"""One conversation as JSON Lines: all that its logs hold, and then what happens. Whoever runs it, and for any page."""

import asyncio
import contextlib
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from inhouse.runtime.console.conversations.archive import Archive, Turn
from inhouse.runtime.console.conversations.live import Live
from inhouse.runtime.console.conversations.registry import ConversationRegistry
from inhouse.serving.chat import Delta
from inhouse.serving.wire import Json

FRAME_SECONDS, POLL_SECONDS, KEEP_ALIVE_SECONDS = 0.05, 1, 10


class Tail:
    def __init__(self, name: str, archive: Archive, desk: ConversationRegistry) -> None:
        self._name, self._archive, self._desk = name, archive, desk
        self._offsets = Counter[Path]()
        self._turns: Sequence[Turn] = ()
        self._state: Json = {}
        self._draft: list[Delta] = []
        self._drafted = 0

    async def lines(self) -> AsyncIterator[str]:
        recorded, read, sent = -1, 0.0, 0.0
        while True:
            live, frames = self._desk.find(self._name), []
            changed = live.changed if live else asyncio.Event()
            if (live and live.recorded != recorded) or time.monotonic() - read >= POLL_SECONDS:
                recorded, read = live.recorded if live else -1, time.monotonic()
                frames = await asyncio.to_thread(list, self._events())
            if not live or live.recorded == recorded:  # Or the state would be ahead of the events.
                frames += self._news(live)
            if frames or time.monotonic() - sent >= KEEP_ALIVE_SECONDS:
                sent = time.monotonic()
                yield "".join(f"{json.dumps(frame)}\n" for frame in frames) or "\n"
            await asyncio.sleep(FRAME_SECONDS)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), POLL_SECONDS)

    def _events(self) -> Iterator[Json]:
        """As they are in the log, so that the types of later releases get through too."""
        self._turns = self._archive.conversations().get(self._name, [])
        for record in (turn.record for turn in self._turns):
            with contextlib.suppress(OSError), record.file.open("rb") as log:
                log.seek(self._offsets[record.file])
                while (line := log.readline()).endswith(b"\n"):
                    self._offsets[record.file] = log.tell()
                    with contextlib.suppress(ValueError, TypeError, RecursionError):  # Its state says "damaged".
                        event = json.loads(line) | {"messages": None}  # Those repeat the whole conversation.
                        yield {"type": "event", "session": record.start.session, "end": log.tell(), "event": event}

    def _news(self, live: Live | None) -> Iterator[Json]:
        last = self._turns[-1].record if self._turns else None
        state = {
            "type": "state",
            "folder": str(last.folder if last else live.terms.folder if live else ""),
            "turns": {turn.record.start.session: turn.state for turn in self._turns},
            "live": live and live.state(),
        }
        if state != self._state:
            self._state = state
            yield state
        draft = live.draft if live else []
        start = self._drafted if draft is self._draft else 0
        if (start, len(draft)) != (self._drafted, self._drafted):
            yield {"type": "draft", "anew": not start, "deltas": [asdict(delta) for delta in draft[start:]]}
        self._draft, self._drafted = draft, len(draft)
