"""One reply as it arrives: its thinking is folded to a line, and each block of its text is printed once it is whole."""

from dataclasses import dataclass

from rich.text import Text

from inhouse.runtime.display.terminal import Terminal, counted, inert, styled
from inhouse.serving.chat import Delta, Message

MARGIN = "  "
LIVE_LINES = 24
THOUGHT_LINES = 2


@dataclass
class ReplyView:
    terminal: Terminal
    unfolded: bool
    _thought: str = ""
    _printed: str = ""
    _open: str = ""
    """This is the text that has arrived after `_printed`."""
    _is_past_thought: bool = False

    def add(self, delta: Delta) -> None:
        if delta.thinking:
            self._thought += delta.text
            return
        self._open += delta.text
        if self.terminal.is_screen and (self._open.strip() or delta.calling):
            self._fold(self._thought)
            if "\n" in delta.text:
                from inhouse.runtime.display.screen import markdown  # Slow to import, and of no use to a log.

                cut = markdown.settled(self._open)
                block = self._open[:cut]
                self._open = self._open[cut:]
                self._print(block)

    def end(self, message: Message | None = None) -> None:
        """Print what is left of `message`, or else of what has arrived."""
        rest = self._open
        self._open = ""
        self._fold(message.reasoning if message else self._thought)
        self._print(message.text.strip().removeprefix(self._printed.strip()) if message else rest)

    def draw(self) -> list[Text]:
        if not self._open.strip():
            thought = "" if self._is_past_thought else " ".join(self._thought[-2000:].split())
            return self.terminal.indent(MARGIN, [styled((thought, "dim italic"))])[-THOUGHT_LINES:] if thought else []
        first, *rest = self._open.strip("\n").split("\n")  # The first says what kind of block it is.
        return self._lines("\n".join([first, *rest[-2 * LIVE_LINES :]]))[-LIVE_LINES:]

    def _fold(self, thought: str) -> None:
        words = thought.split()
        if self._is_past_thought or not words:
            return
        self._is_past_thought = True
        terminal = self.terminal
        title = f"∴ Thought ({counted(len(words), 'word')})"
        if self.unfolded:
            lines = [Text(line, "dim italic") for line in inert(thought).strip().split("\n")]
            terminal.show([styled((title, "dim")), *terminal.indent(MARGIN, lines)])
        else:
            terminal.show([terminal.cut(styled((title, "dim"), (f" {' '.join(words[:50])}", "dim italic")))])

    def _print(self, text: str) -> None:
        if text.strip():
            self.terminal.show(self._lines(text))
        self._printed += text

    def _lines(self, text: str) -> list[Text]:
        """Return the text as indented lines, so that none can pass for a line of ours."""
        if not self.terminal.is_screen:
            return self.terminal.indent(MARGIN, map(Text, inert(text).strip("\n").split("\n")))
        from inhouse.runtime.display.screen import markdown

        lines = markdown.rendered(text, max(20, self.terminal.width - len(MARGIN)))
        return [Text(), *(Text(MARGIN) + line if line else Text() for line in lines)]
