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
WORTH_IT = 32
"""Tokens that a saved state must spare."""
LAST_CHECKPOINT = 4
"""Tokens before the end of a prompt, to which any model can be wound back."""
ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class SavedStates:
    """The folder of saved states, which all models share. Those that were least lately used go first."""

    folder: Path
    most_bytes: int
    edition: str
    """All that a state depends on beside its tokens."""

    def make(self) -> bool:
        """A state encodes its prompt, so only the owner may enter."""
        with contextlib.suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.chmod(0o700)
            return True
        return False

    def file(self, ids: Sequence[int]) -> Path:
        return self.folder / f"{fingerprint((FORMAT, self.edition, list(ids)), 64)}.state"

    def trim(self) -> None:
        room = self.most_bytes
        for status, file in sorted(((f.stat(), f) for f in self.folder.iterdir()), key=lambda f: -f[0].st_mtime_ns):
            if file.suffix == ".state" and status.st_size <= room:
                room -= status.st_size
            elif file.suffix == ".state" or time.time() - status.st_mtime > ABANDONED_SECONDS:
                file.unlink()


@dataclass(frozen=True)
class PrefixSaving:
    states: SavedStates
    rewinds: bool
    """Whether the model's cache can be cut back to any token."""
    parks: bool
    """Whether the engine keeps in RAM a prompt that another displaces."""


class PrefixSavingEngine:
    """An engine with one slot, which gets one request at a time. So what it holds is known here."""

    def __init__(self, engine: LlamaServer, saving: PrefixSaving) -> None:
        self._engine, self._saving, self._states = engine, saving, saving.states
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
        ends, ahead = [end for end in sorted(fixed) if end < len(ids)], Usage()
        have = await self._restored(ids, ends)
        for end in ends:
            if end >= have + WORTH_IT:
                async with aclosing(self._generate(ids[:end], sampling, 1)) as output:
                    async for item in output:
                        if isinstance(item, End):
                            ahead += Usage(-item.usage.new, item.usage.new, 0, item.usage.prompt_seconds)
                        elif item.reading:
                            yield item
                await self._save(ids[: (have := end)])
        async with aclosing(self._generate(ids, sampling, max_tokens, constraint)) as output:
            async for item in output:
                if ahead.new:  # What was read just now is no gain of the cache's.
                    item = replace(item, usage=replace(usage := item.usage + ahead, cached=max(0, usage.cached)))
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
        """How many of `ids` the engine need not read, after it has loaded the best state that there is."""
        if not ends:
            return 0
        common = common_prefix_length(self._held, ids)
        have = common if self._saving.rewinds or common >= len(self._held) - LAST_CHECKPOINT else 0
        for end in reversed(ends):
            if end >= have + WORTH_IT and os.path.exists(file := self._states.file(ids[:end])):
                if self._saving.parks and 2 * common < len(self._held):  # Loading a state would only overwrite it.
                    async for _ in self._generate(ids[:1], Sampling(), 1):
                        pass
                loaded = await self._engine.slot("restore", file.name)
                with contextlib.suppress(OSError):
                    os.utime(file) if loaded else file.unlink()
                self._held, have = (ids[:end], end) if loaded else ((), 0)
        return have

    async def _save(self, ids: Sequence[int]) -> None:
        """A full disk costs only the saving."""
        file = self._states.file(ids)
        draft = file.with_suffix(f".{os.getpid()}")
        with contextlib.suppress(OSError):
            try:
                if self._states.make() and await self._engine.slot("save", draft.name):
                    draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)
            await asyncio.to_thread(self._states.trim)
