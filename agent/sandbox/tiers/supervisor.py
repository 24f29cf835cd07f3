"""A program that runs a command, and ends all that it started. For tiers that have no process namespace.

Usage: supervisor.py LIFELINE sweep|leave COMMAND...  It imports only what starts fast.
"""

import _thread
import contextlib
import ctypes
import os
import signal
import sys

PR_SET_CHILD_SUBREAPER = 36


def main(line: int, sweeps: bool, command: list[str]) -> int:
    if sys.platform == "linux":  # Orphans then come to this process, even from sessions of their own.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(line, False)
    awaited = {signal.SIGTERM, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        usual = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawnp(command[0], command, os.environ, setsid=True, setsigmask=(), setsigdef=usual)
    except OSError as error:
        print(f"inhouse sandbox: {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    _thread.start_new_thread(_await_end_of, (line,))
    status = None
    while status is None and signal.sigwait(awaited) == signal.SIGCHLD:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                status = os.waitstatus_to_exitcode(ended[1]) if ended[0] == child else status
    if sweeps or status is None:
        _sweep(child)
    return 128 + signal.SIGKILL if status is None else status if status >= 0 else 128 - status


def _await_end_of(line: int) -> None:
    with contextlib.suppress(OSError):
        os.read(line, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _sweep(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            if not [pid for pid in _children() if _kill(pid)]:
                return
            os.wait()


def _kill(pid: int) -> bool:
    with contextlib.suppress(PermissionError):  # It was started with sudo.
        os.kill(pid, signal.SIGKILL)
        return True
    return False


def _children() -> list[int]:
    children = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):  # noqa: PTH208
        with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(name))
    return children


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2] == "sweep", sys.argv[3:]))
