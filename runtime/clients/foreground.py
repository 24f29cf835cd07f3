"""Running a client as if the shell had started it."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
"""The terminal sends these to the client too, which decides what they mean."""
PASSED_ON = (signal.SIGTERM, signal.SIGHUP)


async def run(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Run the command to its end, and return its exit status as a shell gives it."""
    usual = {number: signal.getsignal(number) for number in (*FROM_THE_KEYBOARD, *PASSED_ON)}
    client = subprocess.Popen(command, env=variables)
    try:
        for number in FROM_THE_KEYBOARD:
            signal.signal(number, signal.SIG_IGN)
        for number in PASSED_ON:
            signal.signal(number, lambda received, _: os.kill(client.pid, received))
        client.returncode = await asyncio.to_thread(_wait, client.pid)
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    return client.returncode if client.returncode >= 0 else 128 - client.returncode


def _wait(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
