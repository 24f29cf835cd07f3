"""What ends a run that the model does not end: spent budgets, and going round in circles."""

import itertools
import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from inhouse.agent.events import Discarded, Event, Finished, Noted, Replied, ToolFinished, flat
from inhouse.serving.chat import Call, Usage

STUCK_AFTER, AMONG_LAST = 3, 6
REPEATED = "You made this same call before, and it got you no further. Do something else, or give your answer."


@dataclass(frozen=True)
class Limits:
    """For the whole run, over all its attempts. A run that has ended and is resumed gets them afresh."""

    steps: int
    calls: int
    tokens: int
    seconds: float


class LimitReached(Exception):
    def __init__(self, limit: float, unit: str) -> None:
        super().__init__(
            f"The limit of {limit:,.10g} {unit} was reached. To allow more, set INHOUSE_MAX_{unit.upper()}."
        )


def total_usage(events: Sequence[Event]) -> Usage:
    return sum((event.usage for event in flat(events) if isinstance(event, Replied | Discarded | Noted)), Usage())


def share(limits: Limits, events: Sequence[Event], seconds_left: float, parts: int) -> Limits:
    """One of so many equal parts of what is left."""
    left = {unit: max(0, amount) // parts for unit, amount in _left(limits, events).items()}
    return Limits(left["steps"], left["calls"], left["tokens"], seconds_left / parts)


def tokens_left(limits: Limits, events: Sequence[Event]) -> int:
    """For the next reply. Raises if no reply may be asked for."""
    left = _left(limits, events)
    for unit in ("steps", "tokens"):
        if left[unit] <= 0:
            raise LimitReached(getattr(limits, unit), unit)
    return left["tokens"]


def calls_left(limits: Limits, events: Sequence[Event]) -> int:
    return max(0, _left(limits, events)["calls"])


def running_low(limits: Limits, events: Sequence[Event], seconds_left: float) -> str:
    """The unit of a budget that has a tenth or less left."""
    left = {**_left(limits, events), "seconds": seconds_left}
    return next((unit for unit, amount in left.items() if 0 < amount <= getattr(limits, unit) / 10), "")


def _left(limits: Limits, events: Sequence[Event]) -> dict[str, int]:
    """Tokens that the engine had cached are free."""
    events = list(flat(_counted(events)))
    usage = total_usage(events)
    return {
        "steps": limits.steps - sum(isinstance(event, Replied) for event in events),
        "calls": limits.calls - sum(isinstance(event, ToolFinished) for event in events),
        "tokens": limits.tokens - usage.new - usage.generated,
    }


def _counted(events: Sequence[Event]) -> Sequence[Event]:
    """From the first reply since the run last ended."""
    end = max((index for index, event in enumerate(events) if isinstance(event, Finished)), default=0)
    return list(itertools.dropwhile(lambda event: not isinstance(event, Replied | Discarded), events[end:]))


class StuckDetector:
    """A call goes round in a circle if it follows itself, or was made before with the files just as they are now.

    That covers alternating calls, and edits that undo each other, but not a test run again after each edit.
    """

    def __init__(self) -> None:
        self._made: set[tuple[str, int]] = set()
        self._last = ""
        self._errors: set[str] = set()
        self._outputs: set[tuple[str, int]] = set()
        self._wasted: deque[bool] = deque(maxlen=AMONG_LAST)

    def repeats(self, call: Call, state: int) -> bool:
        return _key(call) == self._last or (_key(call), state) in self._made

    def add(self, call: Call, state: int) -> None:
        self._last = _key(call)
        self._made.add((self._last, state))

    def gives_again(self, call: Call, output: str) -> bool:
        """For a tool with a state of its own, such as a browser, only this shows that a repeat was in vain."""
        seen = (pair := (_key(call), hash(output))) in self._outputs
        self._outputs.add(pair)
        return seen

    def fails_again(self, error: str) -> bool:
        seen = error in self._errors
        self._errors.add(error)
        return seen

    @property
    def has_errors(self) -> bool:
        """Such as a refusal. A command that ran and failed is none."""
        return bool(self._errors)

    def score(self, *, wasted: bool) -> None:
        self._wasted.append(wasted)

    @property
    def stuck(self) -> bool:
        return sum(self._wasted) >= STUCK_AFTER


def _key(call: Call) -> str:
    return json.dumps([call.name, call.arguments], sort_keys=True)
