"""A command that runs in the background, such as a dev server, and the ports that it listens on."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from inhouse.agent.sandbox.capture import Capture
from inhouse.agent.sandbox.ownership import SETTLE_NANOSECONDS
from inhouse.agent.sandbox.running import WATCH_SECONDS, Running
from inhouse.agent.sandbox.tiers import ports
from inhouse.agent.sandbox.writes import open_files
from inhouse.agent.secrets.masks import Masks

LISTENING = "0A"
"""That state of a socket, in the kernel's tables."""


class Job(Capture):
    def __init__(
        self, line: str, running: Running, characters: int, masks: Masks, entry: Callable[[], Sequence[str]]
    ) -> None:
        """`entry` gives the words that lead into the job's network, or none if that is the host's."""
        super().__init__(running, characters, masks)
        self.line = masks.masked(line)
        self.opened: dict[int, int] = {}
        """The ports that the user has opened, each with the host's port that leads to it."""
        assert running.writes.ownership
        self.ownership = running.writes.ownership
        self._entry = entry
        self._was_stopped = False
        self._forwards = contextlib.ExitStack()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def state(self) -> str:
        """How the job stands, as the end of a sentence about it."""
        if not self.is_over:
            return "is running"
        return "was stopped" if self._was_stopped else f"ended with exit status {self.running.wait()}"

    def stop(self) -> None:
        self._was_stopped |= not self.is_over
        super().stop()
        self._watcher.join()

    def listening(self) -> list[int]:
        """Return the TCP ports that the job listens on. They cannot be seen on macOS, or in a container.

        psutil knows only the sockets of the network that inhouse itself is in.
        """
        found = set[int]()
        for pid in self._pids():
            files = open_files(pid)
            for table in ("tcp", "tcp6"):
                with contextlib.suppress(OSError):
                    for row in Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]:
                        _, address, _, state, _, _, _, _, _, inode, *_ = row.split()
                        if state == LISTENING and f"socket:[{inode}]" in files:
                            found.add(int(address.partition(":")[2], 16))
        return sorted(found)

    def open(self, port: int) -> int:
        """Make one of the job's ports reachable on the host's loopback until the job ends. Return its number there."""
        if port not in self.opened:
            entry = self._entry()
            self.opened[port] = self._forwards.enter_context(ports.forwarded(entry, port)) if entry else port
        return self.opened[port]

    def _pids(self) -> list[int]:
        with contextlib.suppress(psutil.Error):
            if self.running.wait(0) is None:
                return [child.pid for child in psutil.Process(self.running.process.pid).children(recursive=True)]
        return []

    def _watch(self) -> None:
        """Note which files the job has closed, and close its ports when it ends."""
        with self._forwards:
            while self.running.wait(WATCH_SECONDS) is None:
                if self.ownership.holds_any:
                    now = time.time_ns()
                    self.ownership.release({file for pid in self._pids() for file in open_files(pid)}, now)
            self.ownership.release((), time.time_ns() + SETTLE_NANOSECONDS)
