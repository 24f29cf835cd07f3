"""Runs a command, and kills its process group when it exits or when standard input closes.

That stands in for a process namespace on hosts that have none: the parent holds the pipe's other end until it dies.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading


def main(command: list[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)

    def end() -> None:
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)

    def watch() -> None:
        os.read(0, 1)
        end()

    threading.Thread(target=watch, daemon=True).start()
    status = child.wait()
    end()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
