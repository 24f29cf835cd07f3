"""One conversation as JSON Lines: all that its logs hold, and then what happens. Whoever runs it, and for any page."""

import asyncio
import contextlib
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import asdict
from pathlib import Path

from inhouse.runtime.console.conversations.archive import Archive
from inhouse.runtime.console.conversations.live import LiveConversation
from inhouse.runtime.console.conversations.registry import ConversationRegistry
from inhouse.runtime.session.branch import Branch
from inhouse.serving.chat import Delta
from inhouse.serving.wire import Json

FRAME_SECONDS = 0.05
POLL_SECONDS = 1
KEEP_ALIVE_SECONDS = 10


class Tail:
    def __init__(self, name: str, archive: Archive, registry: ConversationRegistry) -> None:
        self._name = name
        self._archive = archive
        self._registry = registry
        self._offsets = Counter[Path]()
        self._branch = Branch(name)
        self._turn_states: dict[str, str] = {}
        self._jobs: list[Json] = []
        self._state: Json = {}
        self._draft: list[Delta] = []
        self._drafted = -1  # So the first frames clear what a page still shows from before a break.

    async def lines(self) -> AsyncIterator[str]:
        recorded = -1
        read = 0.0
        sent = 0.0
        while True:
            live = self._registry.find(self._name)
            frames = []
            changed = live.changed if live else asyncio.Event()
            if (live and live.recorded != recorded) or time.monotonic() - read >= POLL_SECONDS:
                recorded = live.recorded if live else -1
                read = time.monotonic()
                frames = await asyncio.to_thread(list, self._events())
                self._jobs = list(map(asdict, await asyncio.to_thread(live.hosted.jobs.running))) if live else []
            if not live or live.recorded == recorded:  # Or the state would be ahead of the events.
                frames += self._live_frames(live)
            if frames or time.monotonic() - sent >= KEEP_ALIVE_SECONDS:
                sent = time.monotonic()
                yield "".join(f"{json.dumps(frame)}\n" for frame in frames) or "\n"
            await asyncio.sleep(FRAME_SECONDS)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), POLL_SECONDS)

    def _events(self) -> Iterator[Json]:
        """Yield the new events as they are in the log, so that the types of later releases get through too."""
        self._branch = self._archive.branch(self._name)
        self._turn_states = {record.start.session: self._archive.state(record) for record in self._branch.turns}
        for record in self._branch.turns:
            with contextlib.suppress(OSError), record.file.open("rb") as log:
                log.seek(self._offsets[record.file])
                while (line := log.readline()).endswith(b"\n"):
                    self._offsets[record.file] = log.tell()
                    with contextlib.suppress(ValueError, TypeError, RecursionError):  # Its state says "damaged".
                        event = json.loads(line) | {"messages": None}  # Those repeat the whole conversation.
                        yield {"type": "event", "session": record.start.session, "end": log.tell(), "event": event}

    def _live_frames(self, live: LiveConversation | None) -> Iterator[Json]:
        folder = self._branch.folder or (live.terms.folder if live else "")
        state = {
            "type": "state",
            "folder": str(folder),
            "turns": self._turn_states,
            "jobs": self._jobs,
            "live": live.state() if live else None,
        }
        if state != self._state:
            self._state = state
            yield state
        draft = live.draft if live else []
        start = self._drafted if draft is self._draft else 0
        if (start, len(draft)) != (self._drafted, self._drafted):
            yield {"type": "draft", "anew": not start, "deltas": [asdict(delta) for delta in draft[start:]]}
        self._draft = draft
        self._drafted = len(draft)
