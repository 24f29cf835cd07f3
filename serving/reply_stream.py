"""Sorting a reply into thinking, text and calls as it arrives, however it is cut into pieces."""

from inhouse.serving.chat import Delta

THINK, END_THINK = "<think>", "</think>"


class ReplyStream:
    def __init__(self, opener: str, *, thinking: bool) -> None:
        """`thinking` says that the prompt has opened a thought."""
        self._opener = opener
        self._thinking = thinking
        self._pending = ""
        self.reasoning = ""
        self.text = ""
        self.calls = ""
        """Everything from the first opener on."""

    def feed(self, piece: str) -> list[Delta]:
        if self.calls:
            self.calls += piece
            return []
        self._pending += piece
        deltas: list[Delta] = []
        while found := [(self._pending.index(mark), mark) for mark in self._marks() if mark in self._pending]:
            at, mark = min(found)
            deltas += self._release(at)
            if mark == self._opener:
                self.calls, self._pending = self._pending, ""
            else:
                self._pending = self._pending.removeprefix(mark)
                self._thinking = mark == THINK and not self.text.strip()
                if mark == THINK and not self._thinking:
                    self._pending = mark + self._pending
                    deltas += self._release(len(mark))
        held = max(n for mark in self._marks() for n in range(len(mark)) if self._pending.endswith(mark[:n]))
        return deltas + self._release(len(self._pending) - held)

    def finish(self) -> list[Delta]:
        return self._release(len(self._pending))

    def _marks(self) -> tuple[str, str]:
        return self._opener, END_THINK if self._thinking else THINK

    def _release(self, length: int) -> list[Delta]:
        piece, self._pending = self._pending[:length], self._pending[length:]
        if self._thinking:
            self.reasoning += piece
        else:
            self.text += piece
        return [Delta(piece, self._thinking)] if piece else []
