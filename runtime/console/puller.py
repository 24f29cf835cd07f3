"""The process that pulls a model for download.py.

It reads its order from standard input, and reports in JSON Lines. When its input ends, it stops as on Ctrl-C.
"""

import contextlib
import json
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator

from inhouse.hardware.errors import Problem
from inhouse.models import offline
from inhouse.models.progress import Advance
from inhouse.runtime.provisioning import pulling

NOTES = 3


class Reports:
    def __init__(self) -> None:
        self._output = os.dup(1)
        os.dup2(2, 1)  # What a library prints is no report.
        self._notes: list[str] = []

    def send(self, **fields: object) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(self._output, f"{json.dumps(fields)}\n".encode())

    def note(self, text: str) -> None:
        self._notes.append(text)
        self.send(notes=self._notes[-NOTES:])

    @contextlib.contextmanager
    def step(self, title: str) -> Iterator[Advance]:
        reported = -1.0

        def advance(share: float) -> None:
            nonlocal reported
            if round(share, 3) != reported:
                reported = round(share, 3)
                self.send(text=title, share=reported)

        self._notes = []  # They were about the step before.
        self.send(notes=[])
        advance(0)
        yield advance


def interrupt_at_end_of_input(thread: int) -> None:
    os.read(0, 1)
    signal.pthread_kill(thread, signal.SIGINT)


def main() -> None:
    model, paths, settings, policy = pickle.load(sys.stdin.buffer)
    if policy:
        offline.impose(policy)
    reports = Reports()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A server in the background passes it on as ignored.
    threading.Thread(target=interrupt_at_end_of_input, args=[threading.get_ident()], daemon=True).start()
    try:
        pulling.pull(model, paths, settings, reports)
        ending = {"state": "done", "text": "It is ready to use offline."}
    except (Problem, OSError) as problem:
        ending = {"state": "failed", "text": str(problem)}
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    reports.send(**ending)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
