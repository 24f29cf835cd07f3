"""All that the agent knows of whoever is there to be asked."""

from collections.abc import Awaitable, Callable

from inhouse.agent.events import Answered, Asked

Ask = Callable[[Asked], Awaitable[Answered]]


async def nobody(_: Asked) -> Answered:
    return Answered("absent")
