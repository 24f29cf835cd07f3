"""Saving the engine's state at the end of a prompt's fixed part, so that no later run or engine reads that again."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.hardware.digests import fingerprint
from inhouse.models.profile import Sampling
from inhouse.serving.chat import Usage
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

    It has one slot and gets one request at a time, so what its cache holds is known here.
    """

    def __init__(self, engine: LlamaServer, saving: PrefixSaving) -> None:
        self._engine = engine
        self._saving = saving
        self._states = saving.states
        self._held: Sequence[int] = ()

    @property
    def context(self) -> int:
        return self._engine.context

    async def tokenize(self, pieces: Sequence[str]) -> list[int]:
        return await self._engine.tokenize(pieces)

    async def generate(
        self,
        ids: Sequence[int],
        sampling: Sampling,
        max_tokens: int,
        constraint: Constraint | None = None,
        fixed: Sequence[int] = (),
    ) -> AsyncGenerator[Chunk | End]:
        ends = [end for end in sorted(fixed) if end < len(ids)]
        ahead = Usage()
        have = await self._restored(ids, ends)
        for end in ends:
            if end >= have + MIN_TOKENS_SPARED:
                async with aclosing(self._generate(ids[:end], sampling, 1)) as output:
                    async for item in output:
                        if isinstance(item, End):
                            ahead += Usage(-item.usage.new, item.usage.new, 0, item.usage.prompt_seconds)
                        elif item.reading:
                            yield item
                await self._save(ids[:end])
                have = end
        async with aclosing(self._generate(ids, sampling, max_tokens, constraint)) as output:
            async for item in output:
                if ahead.new:  # What was read just now is no gain of the cache's.
                    usage = item.usage + ahead
                    item = replace(item, usage=replace(usage, cached=max(0, usage.cached)))
                yield item

    async def _generate(
        self, ids: Sequence[int], sampling: Sampling, max_tokens: int, constraint: Constraint | None = None
    ) -> AsyncGenerator[Chunk | End]:
        self._held = ()
        async with aclosing(self._engine.generate(ids, sampling, max_tokens, constraint)) as output:
            async for item in output:
                self._held = () if isinstance(item, Chunk) and item.reading else ids
                yield item

    async def _restored(self, ids: Sequence[int], ends: Sequence[int]) -> int:
        """Load the best saved state that there is, and return how many of `ids` the engine then need not read."""
        if not ends:
            return 0
        common = common_prefix_length(self._held, ids)
        have = common if self._saving.rewinds or common >= len(self._held) - LAST_CHECKPOINT else 0
        for end in reversed(ends):
            file = self._states.file(ids[:end])
            if end < have + MIN_TOKENS_SPARED or not os.path.exists(file):
                continue
            if self._saving.keeps_displaced and 2 * common < len(self._held):
                # Loading a state would overwrite the held prompt. A request makes the engine move that to RAM first.
                async for _ in self._generate(ids[:1], Sampling(), 1):
                    pass
            if await self._engine.slot("restore", file.name):
                self._held = ids[:end]
                have = end
                with contextlib.suppress(OSError):
                    os.utime(file)
            else:
                self._held = ()
                have = 0
                with contextlib.suppress(OSError):
                    file.unlink()
        return have

    async def _save(self, ids: Sequence[int]) -> None:
        """Save the engine's state for `ids`. A failure, such as a full disk, is ignored."""
        file = self._states.file(ids)
        draft = file.with_suffix(f".{os.getpid()}")
        with contextlib.suppress(OSError):
            try:
                if self._states.make() and await self._engine.slot("save", draft.name):
                    draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)
            await asyncio.to_thread(self._states.trim)
