"""Saving the engine's state at the end of a prompt's fixed part, so that no later run or engine reads that again."""

import asyncio
import contextlib
import os
import time
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.hardware.digests import fingerprint
from inhouse.models.profile import Sampling
from inhouse.serving.chat import Usage
from inhouse.serving.engines.image_tokens import Piece, has_images
from inhouse.serving.engines.llama.client import LlamaServer
from inhouse.serving.engines.protocol import Chunk, Constraint, End
from inhouse.serving.sequences import common_prefix_length

FORMAT = 1
MIN_TOKENS_SPARED = 32
"""How many tokens of reading a state must spare to be worth saving or loading."""
LAST_CHECKPOINT = 4
"""How many tokens before the end of a prompt any model can be rewound to."""
ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class SavedStates:
    """The folder of saved states, which all models share."""

    folder: Path
    max_bytes: int
    configuration: str
    """Everything that a state depends on besides its tokens."""

    def make(self) -> bool:
        """Create the folder, and return whether that worked.

        A state encodes its prompt, so only the owner may enter.
        """
        with contextlib.suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.chmod(0o700)
            return True
        return False

    def file(self, ids: Sequence[int]) -> Path:
        return self.folder / f"{fingerprint((FORMAT, self.configuration, list(ids)), 64)}.state"

    def trim(self) -> None:
        """Delete the least recently used states that do not fit the limit, and any abandoned drafts."""
        room = self.max_bytes
        statuses = {file: file.stat() for file in self.folder.iterdir()}
        for file, status in sorted(statuses.items(), key=lambda item: -item[1].st_mtime_ns):
            if file.suffix == ".state" and status.st_size <= room:
                room -= status.st_size
            elif file.suffix == ".state" or time.time() - status.st_mtime > ABANDONED_SECONDS:
                file.unlink()


@dataclass(frozen=True)
class PrefixSaving:
    states: SavedStates
    rewinds: bool
    """Whether the model's cache can be cut back to any token."""
    keeps_displaced: bool
    """Whether the engine keeps in RAM a prompt that another displaces."""


class PrefixSavingEngine:
    """An engine that saves and restores the state of a prompt's fixed part.

    While a slot is being prepared, no other request starts, since the engine might give it that very slot.
    Requests that are under way go on.
    """

    def __init__(self, engine: LlamaServer, saving: PrefixSaving, slots: int) -> None:
        self._engine = engine
        self._saving = saving
        self._states = saving.states
        self._slots = slots
        self._held = deque[Sequence[int]](maxlen=slots)
        """The latest prompts, which the slots should still hold. A mistake here costs time, and changes no reply."""
        self._preparing = asyncio.Lock()
        self._too_long = engine.context
        """The length from which a state is known not to fit the folder."""

    @property
    def context(self) -> int:
        return self._engine.context

    @property
    def sees(self) -> bool:
        return self._engine.sees

    async def tokenize(self, pieces: Sequence[Piece]) -> list[int]:
        return await self._engine.tokenize(pieces)

    async def generate(
        self,
        ids: Sequence[int],
        sampling: Sampling,
        max_tokens: int,
        constraint: Constraint | None = None,
        fixed: Sequence[int] = (),
    ) -> AsyncGenerator[Chunk | End]:
        ends = [end for end in sorted(fixed) if end < min(len(ids), self._too_long) and not has_images(ids[:end])]
        ahead = Usage()
        async with contextlib.AsyncExitStack() as preparation:
            await preparation.enter_async_context(self._preparing)
            have, slot = await self._restored(ids, ends) if ends else (0, None)
            for end in ends:
                if end >= have + MIN_TOKENS_SPARED:
                    async with aclosing(self._generate(ids[:end], sampling, 1, slot=slot)) as output:
                        async for item in output:
                            if isinstance(item, End):
                                ahead += Usage(-item.usage.new, item.usage.new, 0, item.usage.prompt_seconds)
                            elif item.reading:
                                yield item
                    slot = await self._last_used() if slot is None else slot
                    await self._save(ids[:end], slot)
                    have = end
            if slot is None:
                await self._make_way(ids)
                await preparation.aclose()
            async with aclosing(self._generate(ids, sampling, max_tokens, constraint, slot)) as output:
                async for item in output:
                    await preparation.aclose()  # The request has its slot now.
                    if ahead.new:  # What was read just now is no gain of the cache's.
                        usage = item.usage + ahead
                        item = replace(item, usage=replace(usage, cached=max(0, usage.cached)))
                    yield item

    async def _generate(
        self,
        ids: Sequence[int],
        sampling: Sampling,
        max_tokens: int,
        constraint: Constraint | None = None,
        slot: int | None = None,
    ) -> AsyncGenerator[Chunk | End]:
        """Run the engine, and count the prompt as held once it has been read."""
        for continued in [held for held in self._held if ids[: len(held)] == held]:
            self._held.remove(continued)
        if len(self._held) == self._slots:
            self._held.popleft()
        is_read = False
        async with aclosing(self._engine.generate(ids, sampling, max_tokens, constraint, slot=slot)) as output:
            async for item in output:
                if not is_read and not (isinstance(item, Chunk) and item.reading):
                    is_read = True
                    self._held.append(ids)
                yield item

    async def _make_way(self, ids: Sequence[int]) -> None:
        """Have the engine look in RAM for the conversation that `ids` continue, if another has had a request since.

        It would otherwise take that other's slot for its fixed part, and read the rest again. Any request makes it
        move the idle slots' prompts to RAM.
        """
        shared = [common_prefix_length(held, ids) for held in self._held]
        if self._saving.keeps_displaced and shared and max(shared) >= shared[-1] + MIN_TOKENS_SPARED:
            async for _ in self._engine.generate(ids[:1], Sampling(), 1):
                pass

    def _reusable(self, held: Sequence[int], ids: Sequence[int], fixed: int) -> int:
        """Return how many of `ids` a slot that has `held` need not read, of which a state could spare `fixed`.

        A long conversation that was edited is left to the engine, which has checkpoints in it. Where there are
        other slots, a prompt that would lose most of what follows its fixed part is left to its own conversation.
        """
        common = common_prefix_length(held, ids)
        if common >= min(len(held) - LAST_CHECKPOINT, 2 * fixed):
            return common
        keeps_most = common - fixed >= len(held) - common
        return common if self._saving.rewinds and (self._slots == 1 or keeps_most) else 0

    async def _restored(self, ids: Sequence[int], ends: Sequence[int]) -> tuple[int, int | None]:
        """Load the best saved state. Return how many of `ids` then need no reading, and the slot if one was loaded."""
        have = max((self._reusable(held, ids, ends[-1]) for held in self._held), default=0)
        for end in reversed(ends):
            file = self._states.file(ids[:end])
            if end < have + MIN_TOKENS_SPARED or not os.path.exists(file):
                continue
            idle = await self._idle_slots()
            if not idle:
                break
            if self._saving.keeps_displaced and any(2 * common_prefix_length(h, ids) < len(h) for h in self._held):
                # Loading a state would overwrite the slot's prompt. A request makes the engine move that to RAM first.
                async for _ in self._generate(ids[:1], Sampling(), 1, slot=idle[0]):
                    pass
            if await self._load(file, idle):
                self._held.append(ids[:end])
                with contextlib.suppress(OSError):
                    os.utime(file)
                return end, idle[0]
            self._held.clear()
            have = 0
            with contextlib.suppress(OSError):
                file.unlink()
        return have, None

    async def _load(self, file: Path, idle: Sequence[int]) -> bool:
        """Load a state into the first idle slot. The slots share one cache, so the others may have to make room."""
        slot, *others = idle
        while not await self._engine.slot(slot, "restore", file.name):
            if not others:
                return False
            await self._engine.slot(others.pop(0), "erase")
        return True

    async def _idle_slots(self) -> list[int]:
        return [0] if self._slots == 1 else await self._engine.idle_slots()

    async def _last_used(self) -> int | None:
        """Return the slot of the request that has just ended."""
        idle = await self._idle_slots()
        return idle[-1] if idle else None

    async def _save(self, ids: Sequence[int], slot: int | None) -> None:
        """Save the slot's state for `ids`. A failure, such as a full disk, is ignored."""
        file = self._states.file(ids)
        draft = file.with_suffix(f".{os.getpid()}")
        with contextlib.suppress(OSError):
            try:
                if slot is not None and self._states.make() and await self._engine.slot(slot, "save", draft.name):
                    if draft.stat().st_size > self._states.max_bytes:
                        self._too_long = len(ids)
                    draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)
            await asyncio.to_thread(self._states.trim)
