"""Ending a stream of text at a stop string, however the text is cut into pieces."""

from collections.abc import Sequence


class Stops:
    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = [stop for stop in stops if stop]
        self._held = ""
        self.found = ""
        """The stop string that has appeared, if any."""

    def feed(self, piece: str) -> str:
        """Add a piece, and return the text that is now sure to come before any stop string."""
        text = self._held + piece
        self._held = ""
        if self.found:
            return ""
        if ends := [(text.index(stop) + len(stop), -len(stop), stop) for stop in self._stops if stop in text]:
            self.found = min(ends)[2]
            return text[: text.index(self.found)]
        begun = (n for stop in self._stops for n in range(min(len(stop), len(text) + 1)) if text.endswith(stop[:n]))
        sure = len(text) - max(begun, default=0)
        self._held = text[sure:]
        return text[:sure]

    def finish(self) -> str:
        """Return the text that was held back because a stop string might have begun in it."""
        held = self._held
        self._held = ""
        return held
