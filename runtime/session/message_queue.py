"""The messages that the user has sent during a turn, and that the model has yet to get."""

import itertools
import threading

from inhouse.hardware.errors import UsageProblem


class MessageQueue:
    """A way in adds messages, and the running turn takes them between its steps. Any thread may call this.

    What still waits when a turn has ended is the task of the next one, which the way in begins with `take_all`.
    """

    def __init__(self) -> None:
        self._messages: dict[int, str] = {}
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    @property
    def waiting(self) -> dict[int, str]:
        """The messages by their numbers, the oldest first."""
        with self._lock:
            return dict(self._messages)

    def add(self, text: str) -> int:
        """Queue a message, and return its number."""
        if not text.strip():
            raise UsageProblem("The message is empty.", "Say what the agent should know or do.")
        with self._lock:
            number = next(self._numbers)
            self._messages[number] = text
        return number

    def remove(self, number: int) -> bool:
        """Take a message out, and say whether it was still there. Of the user and the turn, only one gets it."""
        with self._lock:
            return self._messages.pop(number, None) is not None

    def take_all(self) -> str:
        """Empty the queue, and return its messages as one text."""
        return "\n\n".join(text for number, text in self.waiting.items() if self.remove(number))
