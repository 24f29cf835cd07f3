"""Running commands under bubblewrap: the workspace writable, little else in view, and no network."""

import asyncio
import contextlib
import os
import re
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from inhouse.agent.clipping import clip
from inhouse.agent.mounts import mounts, stand_in_mounts
from inhouse.agent.workspace import Workspace
from inhouse.hardware import bubblewrap

PASSED_ON = re.compile(
    "PATH|USER|LOGNAME|TERM|TZ|LANG|LANGUAGE|LC_[A-Z]+|CI|NO_COLOR|VIRTUAL_ENV|CONDA_PREFIX|PYTHONPATH|LD_LIBRARY_PATH"
    "|(PYENV|RBENV)_(ROOT|VERSION)|NVM_DIR|NODE_PATH|JAVA_HOME|GOROOT|RUSTUP_(HOME|TOOLCHAIN)"
)
"""Any other variable might be a secret."""
UNLESS_ORPHANED = ("/bin/sh", "-c", 'echo >&0 && exec "$@" </dev/null', "sh")
"""bubblewrap misses a kill of inhouse that comes while it is setting up. A write to inhouse's socket then fails."""


@dataclass(frozen=True)
class Result:
    status: int | None
    """None after a timeout."""
    output: str


class Sandbox:
    def __init__(self, workspace: Workspace, environment: Mapping[str, str]) -> None:
        bubblewrap.require()
        self.workspace = workspace
        self.environment = {
            **{name: value for name, value in environment.items() if PASSED_ON.fullmatch(name)},
            "HOME": environment.get("HOME") or str(Path.home()),
            # Python trusts a cached module of the same size and second, and so can miss a quick edit.
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        workspace.masks.learn_variables(environment)
        self._mounts = mounts(workspace, self.environment)

    def close(self) -> None:
        """Each command has ended with its call."""

    def wrap(self, command: Sequence[str]) -> list[str]:
        """The program to start, with `environment`, to run `command` inside."""
        layers = [*self._mounts, *stand_in_mounts(self.workspace), *bubblewrap.KERNEL_FILES]
        inside = [*layers, "--remount-ro", "/", "--chdir", str(self.workspace.root)]
        return ["bwrap", *bubblewrap.ISOLATION, *inside, "--", *command]

    async def run(self, command: Sequence[str], seconds: float, characters: int) -> Result:
        """Whatever the command started ends with it. Long output is cut to its head and tail."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            return await self._run([*UNLESS_ORPHANED, *command], theirs.fileno(), seconds, characters)

    async def _run(self, command: Sequence[str], stdin: int, seconds: float, characters: int) -> Result:
        # asyncio's own subprocess, if cancelled while it starts, kills only the outer process and then waits for ever.
        process = subprocess.Popen(
            self.wrap(command),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self.environment,
            start_new_session=True,
        )
        assert process.stdout
        kept, omitted, status, end = bytearray(), 0, None, 4 * characters
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while data := await _read(process.stdout.fileno()):
                        kept += data
                        omitted += max(0, len(kept) - 2 * end)
                        del kept[end:-end]
                    status = process.wait()  # bubblewrap holds the pipe until it exits.
        finally:
            if process.poll() is None:
                _kill(process.pid)
            process.communicate()  # The pipe closes when the last process inside has gone.
        return Result(status, clip(kept.decode(errors="replace"), characters, omitted))


async def _read(pipe: int) -> bytes:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pipe, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(pipe)
    return os.read(pipe, 2**16)


def _kill(pid: int) -> None:
    """bubblewrap's child dies with it only once it is set up. So hold bubblewrap still, and kill the child too."""
    os.kill(pid, signal.SIGSTOP)
    os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    for child in psutil.Process(pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    os.kill(pid, signal.SIGKILL)
