"""Letting requests run side by side on an engine whose slots share one context."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from inhouse.models.profile import Sampling
from inhouse.serving.engines.image_tokens import Piece
from inhouse.serving.engines.protocol import Chunk, Constraint, End, Engine


class SharedEngine:
    """Admits requests in order of arrival, while there is a slot and room for their prompts and a usual reply.

    Room for the longest reply would leave none for a second request, since most clients set no limit.
    """

    def __init__(self, engine: Engine, slots: int, *, makes_room: bool = False) -> None:
        """Wrap `engine`.

        One that `makes_room` pauses requests when its cache is full, and so needs only a free slot.
        """
        self._room = engine.context * (slots if makes_room else 1)
        self._engine = engine
        self.slots = slots
        self._shares: list[int] = []
        """How many tokens of the context each running request has reserved."""
        self._admission = asyncio.Lock()
        self._freed = asyncio.Event()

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
        share = len(ids) + min(max_tokens, self.context // (2 * self.slots))
        async with self._admission:
            while self._shares and (len(self._shares) == self.slots or sum(self._shares) + share > self._room):
                self._freed.clear()
                await self._freed.wait()
            self._shares.append(share)
        try:
            async with aclosing(self._engine.generate(ids, sampling, max_tokens, constraint, fixed)) as output:
                async for item in output:
                    yield item
        finally:
            self._shares.remove(share)
            self._freed.set()
