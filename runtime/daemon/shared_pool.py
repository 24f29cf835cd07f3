"""A pool in this process, for the event loops of its other threads. So they share its engines without a daemon."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from inhouse.runtime.daemon.pool import Pool


@dataclass(frozen=True)
class SharedPool:
    pool: Pool
    home: asyncio.AbstractEventLoop
    """The event loop on which the pool lives."""

    async def stream(self, name: str, *arguments: Any) -> AsyncGenerator[Any]:
        here = asyncio.get_running_loop()
        values = asyncio.Queue[Any]()
        end = object()

        async def passing_on() -> None:
            async with aclosing(self.pool.stream(name, *arguments)) as source:
                async for value in source:
                    here.call_soon_threadsafe(values.put_nowait, value)

        work = asyncio.run_coroutine_threadsafe(passing_on(), self.home)
        work.add_done_callback(lambda _: here.call_soon_threadsafe(values.put_nowait, end))
        try:
            while (value := await values.get()) is not end:
                yield value
            work.result()
        finally:
            work.cancel()
