"""A reply's text or its reasoning, built up so that the pieces sent on add up to exactly the whole."""

from collections.abc import Sequence

from inhouse.serving.generation.stops import Stops


class Passage:
    """It has no blanks at either end, but for its first line's indent, and ends before any stop string."""

    def __init__(self, stops: Sequence[str] = ()) -> None:
        self._stops = Stops(stops)
        self._begun = False
        self._blanks = ""
        self.text = ""

    @property
    def stopped_at(self) -> str:
        return self._stops.found

    def begin(self, start: str) -> str:
        """With text that is not the model's, and so trips no stop string."""
        self._begun = bool(start)
        return self._add(start)

    def feed(self, piece: str) -> str:
        """What is now sure to be part of it. The blanks that follow a thought trip no stop string."""
        if not self._begun:
            self._blanks += piece
            if not (words := self._blanks.lstrip()):
                return ""
            indent = self._blanks.removesuffix(words).rpartition("\n")[2]
            # A lone space is how some vocabularies begin any word.
            piece, self._blanks, self._begun = words if indent == " " else indent + words, "", True
        return self._add(self._stops.feed(piece))

    def finish(self) -> str:
        return self._add(self._stops.finish())

    def _add(self, piece: str) -> str:
        piece = self._blanks + piece
        sure = piece.rstrip()
        self._blanks = piece[len(sure) :]
        self.text += sure
        return sure
