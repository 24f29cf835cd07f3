"""Keeping the head and tail of what a command prints."""

import asyncio
import concurrent.futures
import os
import re
import select
import threading
from dataclasses import dataclass

from inhouse.agent.sandbox.running import Running
from inhouse.agent.secrets.masks import Masks
from inhouse.agent.text.clipping import clip

LOOK_MILLISECONDS = 100
PIPE_BYTES = 2**20
COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
"""Projects force colours even into a pipe. Their codes can be most of an output, and can split a secret."""


@dataclass(frozen=True)
class Result:
    status: int | None
    """The exit status, which is None after a timeout or while the command runs."""
    output: str


class Capture:
    def __init__(self, running: Running, characters: int, masks: Masks | None, *, errors: bool = False) -> None:
        self._pipe = running.process.stderr if errors else running.process.stdout
        self.running = running
        self._characters = characters
        self._masks = masks
        self._kept = bytearray()
        self._omitted = 0
        self._lock = threading.Lock()
        self._status = concurrent.futures.Future[int | None]()
        self._status.set_running_or_notify_cancel()
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def is_over(self) -> bool:
        return self._status.done()

    async def finish(self, seconds: float) -> Result:
        try:
            in_time = await self.wait(seconds)
        finally:
            self.stop()
        result = self.take()
        return result if in_time else Result(None, result.output)

    async def wait(self, seconds: float) -> bool:
        waiter = asyncio.wrap_future(self._status)
        try:
            await asyncio.wait([waiter], timeout=seconds)
        finally:
            waiter.cancel()
        return self.is_over

    def stop(self) -> None:
        self.running.stop()
        self._status.result()

    def take(self) -> Result:
        """Return the output since the last time.

        It is masked before it is cut, and by whole lines, so no secret is halved.
        """
        status = self._status.result() if self.is_over else None
        with self._lock:
            end = len(self._kept) if status is not None else max(map(self._kept.rfind, (b"\n", b"\r"))) + 1
            data = bytes(self._kept[:end])
            omitted = self._omitted
            self._omitted = 0
            del self._kept[:end]
        text = data.decode(errors="replace")
        output = clip(self._masks.masked(COLOUR.sub("", text)) if self._masks else text, self._characters, omitted)
        if status is not None and self.running.exceeded:
            output = f"{output}\nStopped at the sandbox's limit of {self.running.exceeded}.".lstrip()
        return Result(status, output)

    def _read(self) -> None:
        """Read until the process ends. The pipe may stay open, in a daemon that was started outside the sandbox."""
        pipe = self._pipe
        end = 4 * self._characters
        poll = select.poll()
        assert pipe
        poll.register(pipe, select.POLLIN)
        try:
            is_last = False
            while not is_last:
                is_last = self.running.wait(0) is not None
                if poll.poll(0 if is_last else LOOK_MILLISECONDS):
                    is_last |= not (data := os.read(pipe.fileno(), PIPE_BYTES))
                    with self._lock:
                        self._kept += data
                        self._omitted += max(0, len(self._kept) - 2 * end)
                        del self._kept[end:-end]
        finally:
            pipe.close()
            self._status.set_result(self.running.wait())
