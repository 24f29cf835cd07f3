"""A model being pulled, which any page can watch or stop.

The pull has a process of its own, since nothing can interrupt a thread that waits for a stalled server.
"""

import asyncio
import contextlib
import json
import pickle
import sys

from inhouse.models import offline
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings
from inhouse.serving.wire import Json

COMMAND = (sys.executable, "-P", "-m", "inhouse.runtime.console.puller")
ENDING_SECONDS = 3
"""How long a stopped pull may take to end its converter and tidy up, before it is killed."""


class Download:
    def __init__(self, model: str, paths: Paths, settings: Settings) -> None:
        self.status: Json = {"model": model, "state": "running", "text": "Starting", "share": 0, "notes": []}
        self._task = asyncio.create_task(self._run(pickle.dumps((model, paths, settings, offline.imposed()))))

    @property
    def is_running(self) -> bool:
        return not self._task.done()

    async def stop(self) -> None:
        """Stop the pull, and wait until its process has ended."""
        if not self._task.cancelling():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self, order: bytes) -> None:
        ending = {"state": "failed", "text": "The pull ended unexpectedly. The server's output may say why."}
        try:
            await self._follow(order)
        except asyncio.CancelledError:
            ending = {"state": "stopped", "text": "Stopped. Another try goes on from here."}
        finally:
            if self.status["state"] == "running":
                self.status |= ending

    async def _follow(self, order: bytes) -> None:
        """Start the process, and copy its reports into the status until it ends."""
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*COMMAND, stdin=pipe, stdout=pipe, start_new_session=True)
        assert process.stdin and process.stdout
        try:
            process.stdin.write(order)
            async for line in process.stdout:
                self.status |= json.loads(line)
        finally:
            process.stdin.close()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), ENDING_SECONDS)
            if process.returncode is None:
                process.kill()
