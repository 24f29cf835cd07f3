"""What is piped to a command."""

import contextlib
import os
import select
import sys
from collections.abc import Callable

from inhouse.hardware.errors import UsageProblem

FIRST_BYTE_SECONDS = 2
"""How long to wait for the first byte. A pipe that is open but silent, as under CI, must not hold a run up."""
LARGEST = 2**20


def read(tell: Callable[[str], None], *, waits: bool) -> str:
    """Return what is piped in, or "". Afterwards the terminal, if there is one, can be asked questions."""
    if not sys.stdin or sys.stdin.isatty():
        return ""
    data = b""
    with contextlib.suppress(OSError):  # Under nohup it is open only for writing.
        if not (waits or select.select([0], [], [], FIRST_BYTE_SECONDS)[0]):
            tell(f"Standard input was silent for {FIRST_BYTE_SECONDS} s, and is left out. To wait for it, add --stdin.")
            return ""
        data = sys.stdin.buffer.read(LARGEST + 1)
    if len(data) > LARGEST or b"\0" in data:
        cause = "is not text" if b"\0" in data else f"is over {LARGEST // 2**20} MiB"
        raise UsageProblem(
            f"Standard input {cause}.", "Save it to a file and name that in the task, or add --no-stdin."
        )
    if data and os.isatty(2):
        with contextlib.suppress(OSError), open("/dev/tty", "rb") as keyboard:  # noqa: PTH123
            os.dup2(keyboard.fileno(), 0)
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip("\n")
