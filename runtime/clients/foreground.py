"""Running a client as if the shell had started it."""

import asyncio
import signal
import subprocess
from collections.abc import Mapping, Sequence

FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
"""The terminal sends these to the client too, which decides what they mean."""
PASSED_ON = (signal.SIGTERM, signal.SIGHUP)


async def run(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Run the command to its end, and return its exit status as a shell gives it.

    The signals stay as they are set here, so that one Ctrl-C too many does not cut the tidying up short.
    """
    for number in FROM_THE_KEYBOARD:
        signal.signal(number, lambda *_: None)  # The client would inherit SIG_IGN.
    client = subprocess.Popen(command, env=variables)
    for number in PASSED_ON:
        signal.signal(number, lambda received, _: client.send_signal(received))
    status = await asyncio.to_thread(client.wait)
    return status if status >= 0 else 128 - status
