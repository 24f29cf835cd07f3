"""The run's budget of steps, calls, tokens and time, and what is left of it."""

import asyncio
import contextlib
import itertools
import math
from collections.abc import AsyncIterator, Iterator, Sequence

from inhouse.agent.events import Answered, Asked, Discarded, Event, Finished, Nested, Noted, Replied, ToolFinished, flat
from inhouse.agent.task import Limits
from inhouse.serving.chat import Usage


class LimitReached(Exception):
    def __init__(self, limit: float, unit: str) -> None:
        self.fact = f"The limit of {limit:,.10g} {unit} was reached."
        super().__init__(f"{self.fact} To allow more, set INHOUSE_MAX_{unit.upper()}.")


class Clock:
    """The run's time, which stands still while the user is being asked."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raise TimeoutError once the block has used up the time."""
        async with asyncio.timeout(self._seconds) as self._deadline:
            yield

    @contextlib.asynccontextmanager
    async def interrupting(self) -> AsyncIterator[None]:
        """Within `running`, have the time's end interrupt only this block. The clock then stands until `restart`."""
        outer = self._deadline
        inner = asyncio.timeout_at(outer.when())
        outer.reschedule(None)
        try:
            async with inner as self._deadline:
                yield
        finally:
            self._deadline = outer
            if not inner.expired():
                outer.reschedule(inner.when())

    def restart(self) -> None:
        """Give the run its whole time again."""
        self._deadline.reschedule(asyncio.get_running_loop().time() + self._seconds)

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
    """Return what is left of each budget but time."""
    by_conversation = sorted(_counted(events), key=lambda event: event.call if isinstance(event, Nested) else "")
    events = list(flat(by_conversation))
    return {
        "steps": limits.steps - sum(isinstance(event, Replied) for event in events),
        "calls": limits.calls - sum(isinstance(event, ToolFinished) for event in events),
        "tokens": limits.tokens - _spent_tokens(events),
    }


def _spent_tokens(events: Sequence[Event]) -> int:
    """Count the tokens that were read and written. Cached ones are free.

    Some endpoints never say what they had cached. A prompt that has grown then costs only its growth.
    """
    spent = 0
    last_prompt = 0
    for event in events:
        if isinstance(event, Replied | Discarded | Noted):
            usage = event.usage
            has_grown = not usage.cached and usage.prompt >= last_prompt
            spent += usage.generated + (usage.prompt - last_prompt if has_grown else usage.new)
            last_prompt = usage.prompt
    return spent


def _counted(events: Sequence[Event]) -> Sequence[Event]:
    """Return the events from the first reply since the run last ended, or the user lifted a limit."""
    end = 0
    for index, (before, event) in enumerate(itertools.pairwise(events), 1):
        follows_limit = isinstance(before, Asked) and before.kind == "limit"
        if isinstance(event, Finished) or (follows_limit and isinstance(event, Answered) and event.agrees):
            end = index
    return list(itertools.dropwhile(lambda event: not isinstance(event, Replied | Discarded | Nested), events[end:]))
