"""When the context is running out, and what to keep of it. Compaction costs the engine's cache, so it is large."""

from collections.abc import Sequence
from dataclasses import dataclass

from inhouse.agent.context.view import ModelView, estimate, shortened
from inhouse.agent.events import AttemptStarted, Compacted, Event, Replied
from inhouse.serving.chat import Message

SHORT = 300
"""Characters of a result that are always left."""


@dataclass(frozen=True)
class Window:
    """In tokens, as the engine counted them, but for the results that it has not read yet."""

    size: int
    used: int
    reserve: int
    """For a reply and the notes."""

    @property
    def is_low(self) -> bool:
        return self.size - self.used < 2 * self.reserve

    @property
    def is_full(self) -> bool:
        return self.size - self.used < self.reserve


def window(size: int | None, reply_tokens: int, events: Sequence[Event], conversation: ModelView) -> Window | None:
    """None until there have been two replies since the conversation was last made anew, or if its size is unknown."""
    start = max(index for index, event in enumerate(events) if isinstance(event, AttemptStarted | Compacted))
    usages = [event.usage for event in events[start:] if isinstance(event, Replied)]
    if not (size and usages[1:]):
        return None
    steps, last = conversation.steps, usages[-1]
    unread = steps[max(index for index, message in enumerate(steps) if message.role == "assistant") + 1 :]
    free = size - usages[0].cached - usages[0].new
    used = last.total + estimate(unread)
    return Window(size, used, min(free // 5, 2 * reply_tokens))


def cut(steps: Sequence[Message], budget: int) -> tuple[int, int]:
    """How many of the last messages to keep in `budget` tokens, and how many characters of each result."""
    starts = [index for index, message in enumerate(steps) if message.role == "assistant"]
    whole = max((len(message.text) for message in steps), default=0)
    if (start := next((start for start in starts if estimate(steps[start:]) <= budget), None)) is not None:
        return len(steps) - start, whole
    last = steps[starts[-1] :] if starts else ()
    while last and (whole := whole * 3 // 4) >= SHORT:
        if estimate([shortened(message, whole) for message in last]) <= budget:
            return len(last), whole
    return 0, 0
