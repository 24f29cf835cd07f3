"""The daemon's life: listening, answering calls, and ending when there is nothing left to keep warm."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.daemon import address, wire
from inhouse.runtime.daemon.indexes import Indexes
from inhouse.runtime.daemon.pool import Pool

TICK_SECONDS = 2
BACKLOG = 1024


class Daemon:
    def __init__(self, paths: Paths, idle_seconds: float) -> None:
        self._paths = paths
        self._idle_seconds = idle_seconds
        self._socket = address.own_socket(paths)
        self._pool = Pool()
        self._indexes = Indexes()
        self._calls: set[object] = set()
        self._last_call = time.monotonic()
        self._is_stopped = False
        self._has_work = asyncio.Event()

    async def run(self) -> None:
        self._socket.parent.mkdir(mode=0o700, exist_ok=True)
        server = await asyncio.start_unix_server(self._connected, address.own_socket(self._paths), backlog=BACKLOG)
        bound = self._socket.stat().st_ino
        task = asyncio.current_task()
        assert task
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Closing the pipe tells the command that we listen.
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._has_work.wait(), TICK_SECONDS)
                self._has_work.clear()
                if not (self._is_at(bound) and self._paths.locks.exists()):  # Its socket or its home was deleted.
                    await self._stop(None)
                await self._pool.sweep(max(self._idle_seconds, TICK_SECONDS))
                await asyncio.to_thread(self._indexes.sweep)
                is_idle = time.monotonic() - self._last_call >= max(self._idle_seconds, TICK_SECONDS)
                if (self._is_stopped or is_idle) and not (self._calls or self._pool.loaded):
                    return
        finally:
            server.close()
            with contextlib.suppress(OSError):
                if self._is_at(bound):
                    self._socket.unlink()
                self._socket.parent.rmdir()
            await self._pool.close()
            self._indexes.close()

    def _is_at(self, inode: int) -> bool:
        with contextlib.suppress(OSError):
            return self._socket.stat().st_ino == inode
        return False

    async def _stop(self, model: str | None) -> None:
        self._is_stopped |= model is None
        await self._pool.stop(model)

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._calls.add(writer)
        try:
            with contextlib.suppress(EOFError, ConnectionError, asyncio.CancelledError):
                if address.is_trusted(writer.get_extra_info("socket")):
                    name, arguments = await wire.receive(reader)
                    work = asyncio.create_task(self._answer(name, arguments, writer))
                    try:
                        await reader.read()  # This returns when the client has its answer, or has left.
                    finally:
                        work.cancel()
                        await asyncio.wait([work])
                        if name != "status":
                            self._last_call = time.monotonic()
        finally:
            self._calls.remove(writer)
            writer.close()
            if self._is_stopped:
                self._has_work.set()

    async def _answer(self, name: str, arguments: tuple[Any, ...], writer: asyncio.StreamWriter) -> None:
        last: wire.Failure | None = wire.END
        try:
            async with aclosing(self._values(name, arguments)) as values:
                async for value in values:
                    if writer.is_closing():
                        return
                    writer.write(wire.framed(value))  # Not drained: a suspended command must not keep a slot.
        except Exception as error:
            if not type(error).__module__.startswith("inhouse."):
                logging.exception("The call %s failed.", name)
                error = Problem(f"The daemon failed: {error!r}"[:400], f"Its log is {self._paths.daemon_log}.")
            last = wire.Failure.of(error)
        writer.write(wire.framed(last))

    async def _values(self, name: str, arguments: tuple[Any, ...]) -> AsyncGenerator[Any]:
        if name == "stop":
            await self._stop(*arguments)
        if name in ("status", "stop"):
            about = {"version": address.version(), "idle_seconds": self._idle_seconds}
            yield self._pool.status() | about | {"commands": self._pool.commands}
        elif name in Indexes.CALLS:
            yield await asyncio.to_thread(getattr(self._indexes, name), *arguments)
        else:
            async with aclosing(self._pool.stream(name, *arguments)) as values:
                async for value in values:
                    yield value
