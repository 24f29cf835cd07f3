"""A reply's text or its reasoning, built up so that the pieces sent on add up to exactly the whole."""

from collections.abc import Sequence

from inhouse.serving.generation.stops import Stops


class Passage:
    """Text that has no whitespace at either end, except its first line's indent, and ends before any stop string."""

    def __init__(self, stops: Sequence[str] = ()) -> None:
        self._stops = Stops(stops)
        self._begun = False
        self._whitespace = ""
        self.text = ""

    @property
    def stopped_at(self) -> str:
        return self._stops.found

    def begin(self, start: str) -> str:
        """Start with text that is not the model's, and so is not searched for stop strings.

        Return what is sure to stay of it.
        """
        self._begun = bool(start)
        return self._add(start)

    def feed(self, piece: str) -> str:
        """Add a piece, and return what is now sure to be part of the text.

        Leading whitespace, as follows a thought, is not searched for stop strings.
        """
        if not self._begun:
            self._whitespace += piece
            words = self._whitespace.lstrip()
            if not words:
                return ""
            indent = self._whitespace.removesuffix(words).rpartition("\n")[2]
            # A lone space is how some vocabularies begin any word.
            piece = words if indent == " " else indent + words
            self._whitespace = ""
            self._begun = True
        return self._add(self._stops.feed(piece))

    def finish(self) -> str:
        return self._add(self._stops.finish())

    def _add(self, piece: str) -> str:
        piece = self._whitespace + piece
        sure = piece.rstrip()
        self._whitespace = piece[len(sure) :]
        self.text += sure
        return sure
