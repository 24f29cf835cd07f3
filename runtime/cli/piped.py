"""What is piped to a command."""

import contextlib
import os
import select
import stat
import sys
import time
from collections.abc import Callable

from inhouse.hardware.errors import UsageProblem

PATIENCE_SECONDS = 2
"""How long to wait before saying so, and how long a socket may stay silent."""
LARGEST = 2**20
WAITING = "Waiting for standard input to end. If there is nothing to wait for, press Ctrl-C and add </dev/null."
SILENT_SOCKET = "Standard input is a socket that stays silent, and is left out. To wait for it, add --stdin."


def read(tell: Callable[[str], None], *, insists: bool = False) -> str:
    """Return what is piped in, or "". Afterwards the terminal, if there is one, can be asked questions.

    A pipe is read to its end, however long that takes. A silent socket is waited for only if the user `insists`,
    since Node.js and service managers leave one open for programs that they never write to.
    """
    if not sys.stdin or sys.stdin.isatty():
        return ""
    data = b""
    with contextlib.suppress(OSError):  # Under nohup it is open only for writing.
        descriptor = sys.stdin.fileno()
        is_socket = stat.S_ISSOCK(os.fstat(descriptor).st_mode)
        if is_socket and not insists and not _is_ready(descriptor, PATIENCE_SECONDS):
            tell(SILENT_SOCKET)
            return ""
        data = _read_to_end(descriptor, tell)
    if len(data) > LARGEST or b"\0" in data:
        cause = "is not text" if b"\0" in data else f"is over {LARGEST // 2**20} MiB"
        raise UsageProblem(
            f"Standard input {cause}.", "Save it to a file and name that in the task, or add --no-stdin."
        )
    if data and os.isatty(2):
        with contextlib.suppress(OSError), open("/dev/tty", "rb") as keyboard:  # noqa: PTH123
            os.dup2(keyboard.fileno(), 0)
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip("\n")


def _read_to_end(descriptor: int, tell: Callable[[str], None]) -> bytes:
    """Read until the input ends or is too large. If that takes a while, say so once."""
    data = bytearray()
    deadline = time.monotonic() + PATIENCE_SECONDS
    has_told = False
    while len(data) <= LARGEST:
        if not has_told and not _is_ready(descriptor, max(0, deadline - time.monotonic())):
            tell(WAITING)
            has_told = True
        _is_ready(descriptor, None)  # The program that started this one may have made the descriptor non-blocking.
        chunk = os.read(descriptor, LARGEST)
        if not chunk:
            break
        data += chunk
    return bytes(data)


def _is_ready(descriptor: int, seconds: float | None) -> bool:
    """Wait until there is something to read or the input has ended, and say whether that came in time."""
    return bool(select.select([descriptor], [], [], seconds)[0])
