"""All that a conversation knows of the terminal, page, editor or program that it is held through."""

from dataclasses import dataclass, field

from inhouse.agent.user import Ask, Watcher
from inhouse.models.progress import Progress
from inhouse.runtime.session.message_queue import MessageQueue


@dataclass(frozen=True)
class Frontend:
    watch: Watcher
    ask: Ask
    progress: Progress
    """For what is no part of a run's record: downloads, loading a model, warnings."""
    queue: MessageQueue = field(default_factory=MessageQueue)
    """What the user sends while a turn runs."""
