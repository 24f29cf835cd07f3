"""Noticing a build that is far slower than its hardware allows, from the replies that it writes anyway."""

import contextlib
import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from pathlib import Path

from inhouse.models.profile import Sampling
from inhouse.serving.engine import Chunk, Constraint, End, Engine

FORMAT = 1
FAR_SLOWER = 5
MOST_EXPECTED = 100
"""Tokens a second. Beyond that, overheads count for more than the memory's bandwidth."""
ENOUGH_TOKENS = 16


class Timed:
    """Keeps the best speed in `record`. The best, since a busy host or a long context slows any build."""

    def __init__(self, engine: Engine, record: Path, title: str, expected: float) -> None:
        self._engine, self._record = engine, record
        self._facts = {"format": FORMAT, "title": title, "expected": min(expected, MOST_EXPECTED)}
        self._best = _read(record)[1]

    @property
    def context(self) -> int:
        return self._engine.context

    async def tokenize(self, pieces: Sequence[str]) -> list[int]:
        return await self._engine.tokenize(pieces)

    async def generate(
        self, ids: Sequence[int], sampling: Sampling, max_tokens: int, constraint: Constraint | None = None
    ) -> AsyncGenerator[Chunk | End]:
        async with aclosing(self._engine.generate(ids, sampling, max_tokens, constraint)) as output:
            async for item in output:
                if isinstance(item, End) and item.usage.generated >= ENOUGH_TOKENS and item.usage.decode_seconds:
                    self._keep(item.usage.generated / item.usage.decode_seconds)
                yield item

    def _keep(self, speed: float) -> None:
        if speed > self._best:
            self._best = speed
            with contextlib.suppress(OSError):
                self._record.parent.mkdir(parents=True, exist_ok=True)
                self._record.write_text(json.dumps(self._facts | {"best": speed}))


def complaint(record: Path) -> str:
    title, best, expected = _read(record)
    if not 0 < FAR_SLOWER * best < expected:
        return ""
    return (
        f"{title} has at best written {best:.1f} tokens a second, where this hardware should give about "
        f"{expected:.0f}. Unless the host was busy, the build lacks this processor's instructions or the card is "
        "spilling into RAM. For inhouse's own build, run: inhouse engines install llama-server"
    )


def _read(record: Path) -> tuple[str, float, float]:
    try:
        found = json.loads(record.read_bytes())
        return str(found["title"]), float(found["best"]), float(found["expected"])
    except (OSError, ValueError, LookupError, TypeError):
        return "", 0, 0
