"""Sorting a reply into thinking, text and calls as it arrives, however it is cut into pieces."""

import re
from typing import Literal

from inhouse.serving.chat import Delta
from inhouse.serving.dialects.common.marks import Marks
from inhouse.serving.generation.bare_calls import BareCalls

Part = Literal["header", "thought", "text", "calls"]
PLACE_OF_CALL = re.compile(r"^[ \t]*(?=\S)|(?=<)", re.MULTILINE)
"""Matches up to where a call without its opener may begin: a line's first word, or any tag."""


class ReplyStream:
    def __init__(
        self, marks: Marks, *, thinking: bool, calls: bool = True, verbatim: bool = False, bare: BareCalls | None = None
    ) -> None:
        """Start a reply.

        `thinking` says that the prompt has opened a thought, and `calls` that the opener means a call.

        `verbatim` text, such as JSON, runs to the end of the reply whatever marks it quotes.

        `bare` recognises the calls that have no opener.
        """
        self._marks = marks
        self._verbatim = verbatim
        self._call: dict[str, Part] = {marks.opener: "calls"} if calls and not marks.has_bare_calls else {}
        self._bare = bare
        self._line_is_blank = True
        self._is_bare = False
        self._between: Part = "header" if marks.header else "text"
        self._part: Part = "thought" if thinking else self._between
        self._pending = ""
        self._sorted = 0
        """How many characters of the reply have been sorted."""
        self._thought_end = 0
        self.has_thought = thinking
        self.has_text = False
        self.calls = ""
        """The reply's text from the first opener on."""
        self.call_in_thought = False
        self.call_in_text = False

    @property
    def thinking(self) -> bool:
        return self._part == "thought"

    @property
    def call_without_opener(self) -> bool:
        """Return whether a call has begun that no opener has put under the grammar."""
        opener = self._marks.opener
        return self._is_bare or not opener.startswith(self.calls[: len(opener)])

    def feed(self, piece: str) -> list[Delta]:
        self._pending += piece
        deltas: list[Delta] = []
        while self._pending:
            exits = self._exits()
            bare_at = self._start_of_bare_call()
            at = min([bare_at, *map(self._start_of, exits)])
            if at:  # Text can change which marks count, so look again.
                deltas += self._release(at)
            elif mark := next((mark for mark in exits if self._pending.startswith(mark)), ""):
                self._enter(exits[mark], mark)
            elif bare_at == 0 and self._bare and self._bare.begins(self._pending):
                self._enter("calls", "")
                self._is_bare = True
            else:
                break
        return deltas

    def finish(self) -> list[Delta]:
        return self._release(len(self._pending))

    def close_thought(self) -> int:
        """Go on as if the last thought had ended in the marks' closing. Return how many characters that takes back."""
        taken = self._sorted + len(self._pending) - self._thought_end
        self._sorted = self._thought_end + len(self._marks.closing)
        self._part = self._between
        self._pending = ""
        self.calls = ""
        self.call_in_thought = False
        return taken

    def take_back_call(self) -> int:
        """Forget what there is of a call, or of its opener. Return how many characters that takes back."""
        taken = len(self.calls) + len(self._pending)
        self._sorted = self._sorted - len(self.calls)
        self._part = self._between
        self._pending = ""
        self.calls = ""
        self._is_bare = False
        self._line_is_blank = True
        return taken

    def _exits(self) -> dict[str, Part]:
        """Return the marks that can end the current part, each with the part that it begins."""
        marks = self._marks
        if self._part == "thought":
            return {marks.end_think: self._between, **self._call}
        if self._part == "header" and marks.header:
            call: dict[str, Part] = {marks.header.recipient: "calls"} if marks.header.recipient else self._call
            return {marks.think: "thought", marks.header.end: "text", **call}
        if self._part == "calls" or (self.has_text and self._verbatim):
            return {}
        if self.has_text and marks.quotable:
            return self._call
        end_answer = marks.header.end_answer if marks.header else marks.end_think
        return {marks.think: "thought", marks.end_think: self._between, end_answer: self._between, **self._call}

    def _start_of_bare_call(self) -> int:
        """Return where a call without its opener begins in the pending text, or may yet turn out to."""
        if self._bare and self._part == "text" and not (self.has_text and self._verbatim):
            for place in PLACE_OF_CALL.finditer(self._pending):
                rest = self._pending[place.end() :]
                is_mid_line = place.start() == 0 and not self._line_is_blank
                if (rest.startswith("<") or not is_mid_line) and self._bare.may_begin(rest):
                    return place.end()
        return len(self._pending)

    def _start_of(self, mark: str) -> int:
        """Return where `mark` stands in the pending text, or where it may yet turn out to begin."""
        if mark in self._pending:
            return self._pending.index(mark)
        return len(self._pending) - max(n for n in range(len(mark)) if self._pending.endswith(mark[:n]))

    def _enter(self, part: Part, mark: str) -> None:
        self.call_in_thought = self.thinking and part == "calls"
        self.call_in_text = self._part == "text" and part == "calls"
        self._line_is_blank = True
        self._part = part
        if part != "calls":
            self._pending = self._pending.removeprefix(mark)
            self._sorted += len(mark)
        if part == "thought":
            self.has_thought = True
            self._thought_end = self._sorted

    def _release(self, length: int) -> list[Delta]:
        """Assign the first `length` pending characters to the current part."""
        piece = self._pending[:length]
        self._pending = self._pending[length:]
        self._sorted += length
        _, line_break, line = piece.rpartition("\n")
        self._line_is_blank = not line.strip() and (bool(line_break) or self._line_is_blank)
        words = piece.rstrip("\n")
        if self._part == "calls":
            self.calls += piece
        elif self._part == "thought" and words:
            self._thought_end = self._sorted - len(piece) + len(words)
        elif self._part == "text" and piece.strip():
            self.has_text = True
        return [Delta(piece, self.thinking)] if piece and self._part in ("thought", "text") else []
