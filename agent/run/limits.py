"""The run's budget of steps, calls, tokens and time, and what is left of it."""

import asyncio
import contextlib
import itertools
import math
from collections.abc import AsyncIterator, Iterator, Sequence

from inhouse.agent.events import Discarded, Event, Finished, Nested, Noted, Replied, ToolFinished, flat
from inhouse.agent.task import Limits
from inhouse.serving.chat import Usage


class LimitReached(Exception):
    def __init__(self, limit: float, unit: str) -> None:
        super().__init__(
            f"The limit of {limit:,.10g} {unit} was reached. To allow more, set INHOUSE_MAX_{unit.upper()}."
        )


class Clock:
    """The run's time, which stands still while the user is being asked."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raise TimeoutError once the block has used up the time."""
        async with asyncio.timeout(self._seconds) as self._deadline:
            yield

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        left = self.seconds_left
        self._deadline.reschedule(None)
        yield
        self._deadline.reschedule(asyncio.get_running_loop().time() + left)

    @property
    def seconds_left(self) -> float:
        return (self._deadline.when() or math.inf) - asyncio.get_running_loop().time()


def total_usage(events: Sequence[Event]) -> Usage:
    return sum((event.usage for event in flat(events) if isinstance(event, Replied | Discarded | Noted)), Usage())


def share(limits: Limits, events: Sequence[Event], seconds_left: float, parts: int) -> Limits:
    """Return one of so many equal parts of what is left."""
    left = {unit: max(0, amount) // parts for unit, amount in _left(limits, events).items()}
    return Limits(left["steps"], left["calls"], left["tokens"], seconds_left / parts)


def tokens_left(limits: Limits, events: Sequence[Event]) -> int:
    """Return how many tokens the next reply may take. Raise LimitReached if no reply may be asked for."""
    left = _left(limits, events)
    for unit in ("steps", "tokens"):
        if left[unit] <= 0:
            raise LimitReached(getattr(limits, unit), unit)
    return left["tokens"]


def calls_left(limits: Limits, events: Sequence[Event]) -> int:
    return max(0, _left(limits, events)["calls"])


def running_low(limits: Limits, events: Sequence[Event], seconds_left: float) -> str:
    """Return the unit of a budget that has a tenth or less left, if any has."""
    left = {**_left(limits, events), "seconds": seconds_left}
    return next((unit for unit, amount in left.items() if 0 < amount <= getattr(limits, unit) / 10), "")


def _left(limits: Limits, events: Sequence[Event]) -> dict[str, int]:
    """Return what is left of each budget but time. Tokens that the engine had cached are free."""
    events = list(flat(_counted(events)))
    usage = total_usage(events)
    return {
        "steps": limits.steps - sum(isinstance(event, Replied) for event in events),
        "calls": limits.calls - sum(isinstance(event, ToolFinished) for event in events),
        "tokens": limits.tokens - usage.new - usage.generated,
    }


def _counted(events: Sequence[Event]) -> Sequence[Event]:
    """Return the events from the first reply since the run last ended."""
    end = max((index for index, event in enumerate(events) if isinstance(event, Finished)), default=0)
    return list(itertools.dropwhile(lambda event: not isinstance(event, Replied | Discarded | Nested), events[end:]))
