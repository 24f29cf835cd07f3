"""All that the agent knows of the user: they can watch, they can be asked, and they can send a message."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from inhouse.agent.events import Answered, Asked, Event
from inhouse.serving.chat import Delta, Image


@dataclass(frozen=True)
class QueuedMessage:
    text: str
    claim: Callable[[], bool]
    """Takes it out of the queue, and gives False if the user has taken it back meanwhile."""
    images: tuple[Image, ...] = ()


Watcher = Callable[[Event | Delta], None]
Ask = Callable[[Asked], Awaitable[Answered]]
NextMessage = Callable[[], Awaitable[QueuedMessage | None]]
"""Gives the oldest message that the user has sent during the run, and leaves it in the queue."""


async def nobody(_: Asked) -> Answered:
    return Answered("absent")


async def no_message() -> None:
    return None
