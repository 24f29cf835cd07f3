"""All that the agent knows of the user: they can watch, and they can be asked."""

from collections.abc import Awaitable, Callable

from inhouse.agent.events import Answered, Asked, Event
from inhouse.serving.chat import Delta

Watcher = Callable[[Event | Delta], None]
Ask = Callable[[Asked], Awaitable[Answered]]


async def nobody(_: Asked) -> Answered:
    return Answered("absent")
