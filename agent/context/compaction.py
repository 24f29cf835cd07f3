"""When the context is running out, and what to keep of it. Compaction costs the engine's cache, so it is large."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from inhouse.agent.context import progress
from inhouse.agent.context.view import ModelView, after_shortening, estimate, shortened
from inhouse.agent.events import Compacted, Event, Shortened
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


def window(size: int | None, reply_tokens: int, conversation: ModelView) -> Window | None:
    """Measure the context. Return None if its size is unknown, or before two replies since the last compaction."""
    usages = conversation.usages
    if not size or len(usages) < 2:
        return None
    free = max(0, size - usages[0].cached - usages[0].new)
    used = usages[-1].total + estimate(conversation.unread)
    return Window(size, used, min(free // 5, 2 * reply_tokens))


def shortening(conversation: ModelView, reason: str) -> Shortened | None:
    """Return the event that frees a third of the conversation, or None if shortening cannot.

    It drops the older images, and only if that is not enough does it shorten the older results too.
    It spares the last step, and before that as many messages as fit with it in a quarter of the conversation.
    """
    messages = conversation.earlier + conversation.steps
    sizes = [estimate([message]) for message in messages]
    total = sum(sizes)
    start = max((index for index, message in enumerate(messages) if message.role == "assistant"), default=0)
    while start > 0 and sum(sizes[start - 1 :]) <= total // 4:
        start -= 1
    spared = len(messages) - start
    for only_images in (True, False):
        event = Shortened(reason, spared, SHORT, only_images)
        if total - estimate(after_shortening(messages, event)) > total // 3:
            return event
    return None


def compacted(
    events: Sequence[Event], conversation: ModelView, reason: str, changed: Collection[str], recap: str
) -> Compacted:
    """Return the event that compacts the conversation. It keeps the newest third by size, and in the end nothing."""
    messages = conversation.earlier + conversation.steps
    kept, characters = cut(messages, estimate(messages) // 3, len(conversation.earlier))
    return Compacted(reason, progress.summary(events, changed, recap), kept, characters, recap)


def cut(steps: Sequence[Message], budget: int, earlier: int = 0) -> tuple[int, int]:
    """Return how many of the last messages to keep in `budget` tokens, and how many characters of each result.

    What is kept starts with a reply or, among the first `earlier` messages, with a request.
    """
    replies = [index for index, message in enumerate(steps) if message.role == "assistant"]
    if not replies:
        return 0, 0
    requests = [index for index, message in enumerate(steps[:earlier]) if message.role == "user"]
    characters = max(len(message.text) for message in steps)
    sizes = [estimate([message]) for message in steps]
    for start in sorted(replies + requests):
        if sum(sizes[start:]) <= budget:
            return len(steps) - start, characters
    last_step = steps[replies[-1] :]
    while True:
        characters = characters * 3 // 4
        if characters < SHORT:
            return 0, 0
        if estimate([shortened(message, characters) for message in last_step]) <= budget:
            return len(last_step), characters
