"""Noticing that a reply's calls are over although the model writes on.

A grammar that allowed only another call or the end would turn the wish to add a remark into call after call. So it
allows words, and the reply is ended at the first of them.
"""

from collections.abc import Callable, Sequence

from inhouse.serving.chat import Call
from inhouse.serving.dialects.common.marks import TAG_STARTS, Marks


class Surplus:
    def __init__(self, marks: Marks, parse: Callable[[str], Sequence[Call]], *, cuts_repeats: bool) -> None:
        self._marks = marks
        self._parse = parse
        self._cuts_repeats = cuts_repeats
        self._looked_at = 0
        self._end = 0
        """Where the last whole call ends."""

    def length(self, calls: str) -> int:
        """Return how many characters to take from the end of `calls`, a text that has grown since the last time."""
        closer = self._marks.closers[-1] if self._marks.closers else ""
        while closer and (at := calls.find(closer, self._looked_at)) >= 0:
            self._looked_at = at + len(closer)
            try:
                *earlier, last = self._parse(calls[: self._looked_at])
            except ValueError:  # The closer is part of an argument.
                continue
            if self._cuts_repeats and (last in earlier[-1:] or earlier.count(last) > 1):
                return len(calls) - self._end
            self._end = self._looked_at
        following = calls[self._end :].lstrip()[:1]
        has_words = self._end and self._marks.words_may_follow and following not in ("", *TAG_STARTS)
        return len(calls) - self._end if has_words else 0
