"""When the context is running out, and what to keep of it. Compaction costs the engine's cache, so it is large."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from inhouse.agent.context import progress
from inhouse.agent.context.view import ModelView, estimate, shortened, view
from inhouse.agent.events import AttemptStarted, Compacted, Event, Replied
from inhouse.serving.chat import Message

SHORT = 300
"""How many characters of a result are always left."""


@dataclass(frozen=True)
class Window:
    """How full the context is, in tokens. They are the engine's count, and an estimate for what it has not read."""

    size: int
    used: int
    reserve: int
    """The room that is kept for a reply and the notes."""

    @property
    def is_low(self) -> bool:
        return self.size - self.used < 2 * self.reserve

    @property
    def is_full(self) -> bool:
        return self.size - self.used < self.reserve


def window(size: int | None, reply_tokens: int, events: Sequence[Event], conversation: ModelView) -> Window | None:
    """Measure the context. Return None if its size is unknown, or until the conversation has two replies."""
    start = max(index for index, event in enumerate(events) if isinstance(event, AttemptStarted | Compacted))
    usages = [event.usage for event in events[start:] if isinstance(event, Replied)]
    if not size or len(usages) < 2:
        return None
    steps = conversation.steps
    unread = steps[max(index for index, message in enumerate(steps) if message.role == "assistant") + 1 :]
    free = size - usages[0].cached - usages[0].new
    used = usages[-1].total + estimate(unread)
    return Window(size, used, min(free // 5, 2 * reply_tokens))


def compacted(events: Sequence[Event], reason: str, changed: Collection[str], recap_characters: int) -> Compacted:
    """Return the event that compacts the conversation. It keeps a third of the steps by size, and in the end none."""
    steps = view(events).steps
    kept, characters = cut(steps, estimate(steps) // 3)
    return Compacted(reason, progress.summary(events, changed, recap_characters), kept, characters)


def cut(steps: Sequence[Message], budget: int) -> tuple[int, int]:
    """Return how many of the last messages to keep in `budget` tokens, and how many characters of each result."""
    replies = [index for index, message in enumerate(steps) if message.role == "assistant"]
    if not replies:
        return 0, 0
    characters = max(len(message.text) for message in steps)
    for start in replies:
        if estimate(steps[start:]) <= budget:
            return len(steps) - start, characters
    last_step = steps[replies[-1] :]
    while True:
        characters = characters * 3 // 4
        if characters < SHORT:
            return 0, 0
        if estimate([shortened(message, characters) for message in last_step]) <= budget:
            return len(last_step), characters
