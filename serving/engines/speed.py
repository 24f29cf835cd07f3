"""Noticing a build that is far slower than its hardware allows, from the replies that it writes anyway."""

import contextlib
import json
from pathlib import Path

from inhouse.serving.chat import Usage

FORMAT = 1
FAR_SLOWER = 5
MOST_EXPECTED = 100
"""The most tokens a second that are ever expected.

Beyond that, overheads count for more than the memory's bandwidth.
"""
ENOUGH_TOKENS = 16
ENOUGH_REPLIES = 2


class Speedometer:
    """Keeps the best speed in the file `record`.

    Only the best counts, since a busy host or a long context slows any build.
    """

    def __init__(self, record: Path, title: str, expected: float) -> None:
        self._record = record
        self._facts = {"format": FORMAT, "title": title, "expected": min(expected, MOST_EXPECTED)}
        self._best = _read(record)[1]
        self._replies = 0
        self._was_known = bool(complaint(record))

    def time(self, usage: Usage) -> str:
        """Record a reply's speed.

        Return a warning once, as soon as the build is known to be slow, unless the launch gave it.
        """
        if usage.generated < ENOUGH_TOKENS or not usage.decode_seconds:
            return ""
        self._replies += 1
        speed = usage.generated / usage.decode_seconds
        if speed > self._best:
            self._best = speed
            with contextlib.suppress(OSError):
                self._record.parent.mkdir(parents=True, exist_ok=True)
                self._record.write_text(json.dumps(self._facts | {"best": speed}))
        return complaint(self._record) if self._replies == ENOUGH_REPLIES and not self._was_known else ""


def complaint(record: Path) -> str:
    """Return a warning if the best speed in `record` is far below what was expected, or else ""."""
    title, best, expected = _read(record)
    if not 0 < FAR_SLOWER * best < expected:
        return ""
    return (
        f"{title} has at best written {best:.1f} tokens a second, where this hardware should give about "
        f"{expected:.0f}. Unless the host was busy, the build lacks this processor's instructions or the card is "
        "spilling into RAM. To compile one for this host, run: inhouse engines install --build"
    )


def _read(record: Path) -> tuple[str, float, float]:
    """Return a record's title, best speed and expected speed."""
    try:
        found = json.loads(record.read_bytes())
        return str(found["title"]), float(found["best"]), float(found["expected"])
    except (OSError, ValueError, LookupError, TypeError):
        return "", 0, 0
