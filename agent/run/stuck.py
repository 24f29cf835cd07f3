"""Noticing that the model is stuck: too many of its last calls were repeated, malformed or without effect."""

import json
from collections import deque

from inhouse.serving.chat import Call

STUCK_AFTER = 3
AMONG_LAST = 6
REPEATED = "You made this same call before, and it got you no further. Do something else, or give your answer."


class StuckDetector:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all calls so far."""
        self._made: set[tuple[str, int]] = set()
        self._last = ""
        self._errors: set[str] = set()
        self._outputs: set[tuple[str, int]] = set()
        self._wasted: deque[bool] = deque(maxlen=AMONG_LAST)

    def repeats(self, call: Call, files_state: int) -> bool:
        """Say whether a call follows itself, or was made before with the files just as they are now.

        That covers alternating calls, and edits that undo each other, but not a test run again after each edit.
        """
        return _key(call) == self._last or (_key(call), files_state) in self._made

    def add(self, call: Call, files_state: int) -> None:
        self._last = _key(call)
        self._made.add((self._last, files_state))

    def gives_again(self, call: Call, output: str) -> bool:
        """Note a call's output, and say whether it has given the same before."""
        pair = (_key(call), hash(output))
        is_known = pair in self._outputs
        self._outputs.add(pair)
        return is_known

    def fails_again(self, error: str) -> bool:
        """Note an error, and say whether it has come before."""
        is_known = error in self._errors
        self._errors.add(error)
        return is_known

    @property
    def has_errors(self) -> bool:
        """Whether there has been an error such as a refusal. A command that ran and failed is none."""
        return bool(self._errors)

    def score(self, *, wasted: bool) -> None:
        self._wasted.append(wasted)

    @property
    def is_stuck(self) -> bool:
        return sum(self._wasted) >= STUCK_AFTER


def _key(call: Call) -> str:
    return json.dumps([call.name, call.arguments], sort_keys=True)
