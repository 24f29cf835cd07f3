"""Noticing that the model is stuck: too many of its last replies were repeated, malformed or without effect."""

import json
import re
from collections import deque

from inhouse.serving.chat import Call

STUCK_AFTER = 3
"""How many of the last replies must be wasted for the model to be nudged, or to be stuck."""
NUDGE_LASTS = 10
"""After this many useful replies, the model has recovered, and gets a new nudge if it is in trouble again."""
REPEATED = "You made this same call before, and it got you no further. Do something else, or give your answer."
NUDGE = (
    "[Your last replies got you no further, and the run will end if that goes on. Read the last error again, and try "
    "another way. If you cannot go on, reply without a call and say what is in the way.]"
)
INCIDENTAL = re.compile(r"\b\d+\.\d+ ?(?:s|ms|secs?|seconds)\b|\b0x[0-9a-f]{6,}\b|duration_ms:? [\d.]+|\boutput:\d+")
"""Durations, memory addresses and the names of kept outputs, which differ even if a test fails in the same way."""


class StuckDetector:
    """Scores each reply as useful or wasted, and looks at the last `window` of them."""

    def __init__(self, window: int = 4, *, nudges: bool = True) -> None:
        self._window = window
        self._nudges = nudges
        self.reset()

    def reset(self) -> None:
        """Forget all replies so far."""
        self._made: set[tuple[str, int]] = set()
        self._last = ""
        self._errors: set[str] = set()
        self._outputs: set[tuple[str, int]] = set()
        self._wasted: deque[bool] = deque(maxlen=self._window)
        self._useful_until_nudge = 0
        """How many useful replies the model has to give before it may be nudged again."""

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
        pair = (_key(call), hash(INCIDENTAL.sub("", output)))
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
        """Note one reply. It is wasted if it was malformed, or if none of its calls got the model further."""
        self._wasted.append(wasted)
        if not wasted:
            self._useful_until_nudge = max(0, self._useful_until_nudge - 1)

    def take_nudge(self) -> str:
        """Return the nudge if the model is due one, and give it a fresh start. Otherwise return an empty text."""
        if not (self._wastes_too_much and self._may_nudge):
            return ""
        self._wasted.clear()
        self._useful_until_nudge = NUDGE_LASTS
        return NUDGE

    @property
    def is_stuck(self) -> bool:
        return self._wastes_too_much and not self._may_nudge

    @property
    def _wastes_too_much(self) -> bool:
        return sum(self._wasted) >= STUCK_AFTER

    @property
    def _may_nudge(self) -> bool:
        return self._nudges and not self._useful_until_nudge


def _key(call: Call) -> str:
    return json.dumps([call.name, call.arguments], sort_keys=True)
