"""The keyboard while a turn runs: Esc interrupts, and all else waits for the next prompt."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from prompt_toolkit.input import Input
from prompt_toolkit.input.typeahead import get_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import Output

from inhouse.runtime.repl.box import ESCAPE_SECONDS


@dataclass
class Keyboard:
    input: Input
    output: Output
    _ahead: list[KeyPress] = field(default_factory=list)

    @contextlib.contextmanager
    def listening(self, interrupt: Callable[[], object]) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        timer = None

        def take(keys: Iterable[KeyPress], stops: Keys) -> None:
            for key in keys:
                if key.key == stops:
                    interrupt()
                elif key.key != Keys.CPRResponse:
                    self._ahead.append(key)

        def read() -> None:
            nonlocal timer
            take(self.input.read_keys(), Keys.ControlC)
            if self.input.closed:
                interrupt()
            if timer:
                timer.cancel()
            timer = loop.call_later(ESCAPE_SECONDS, lambda: take(self.input.flush_keys(), Keys.Escape))

        try:
            with self.input.raw_mode(), self.input.attach(read):
                self.take_back()
                yield
        finally:
            if timer:
                timer.cancel()
            self.output.disable_bracketed_paste()
            self.output.flush()
            store_typeahead(self.input, self._ahead)
            self._ahead = []

    def take_back(self) -> None:
        """Take back the keys that a finished prompt left over, so that they answer no question."""
        self._ahead += get_typeahead(self.input)
        self.output.enable_bracketed_paste()
        self.output.flush()

    @property
    def ahead(self) -> list[str]:
        """Return roughly what has been typed ahead: the messages that wait, and then the unfinished one."""
        lines = [""]
        for key in list(self._ahead):
            if key.key == Keys.Enter:
                lines.append("")
            elif key.key == Keys.Backspace:
                lines[-1] = lines[-1][:-1]
            elif key.key in (Keys.BracketedPaste, Keys.ControlJ) or not isinstance(key.key, Keys):
                lines[-1] += key.data.replace("\r", " ").replace("\n", " ")
        return lines
