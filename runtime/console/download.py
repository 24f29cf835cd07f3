"""A model being pulled on a thread of its own, which any page can watch or stop."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from inhouse.hardware.errors import Problem
from inhouse.models.progress import Advance, Progress
from inhouse.runtime.api.errors import refusal_of
from inhouse.serving.wire import Json

ENDING_SECONDS = 5


class Stopped(BaseException):
    """The user has stopped the download. Like Ctrl-C, it passes through all that would retry."""


class Download:
    def __init__(self, model: str, work: Callable[[Progress], object]) -> None:
        self.model = model
        self.state = "running"
        self._is_stopping = False
        self._text = "Starting"
        self._share = 0.0
        self._thread = threading.Thread(target=self._run, args=[work], daemon=True)
        self._thread.start()

    def described(self) -> Json:
        return {"model": self.model, "state": self.state, "text": self._text, "share": self._share}

    def stop(self) -> None:
        """Stop the download, and block a while for it to end, so that a converter is not left behind."""
        self._is_stopping = True
        self._thread.join(ENDING_SECONDS)

    def note(self, text: str) -> None:
        self._text = text

    @contextlib.contextmanager
    def step(self, title: str) -> Iterator[Advance]:
        def advance(share: float) -> None:
            if self._is_stopping and threading.current_thread() is self._thread:
                raise Stopped
            self._text = title
            self._share = share

        advance(0)
        yield advance

    def _run(self, work: Callable[[Progress], object]) -> None:
        try:
            work(self)
            self._text = "It is ready to use offline."
            self.state = "done"
        except Stopped:
            self._text = "Stopped. Another pull goes on from here."
            self.state = "stopped"
        except Exception as error:
            self._text = str(error if isinstance(error, Problem) else refusal_of(error))
            self.state = "failed"
