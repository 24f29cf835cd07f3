"""The keyboard while a turn runs: Esc interrupts, a message steers, and a command waits for the next prompt."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.input import Input
from prompt_toolkit.input.typeahead import get_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import Output

from inhouse.agent.extensions import slash
from inhouse.runtime.repl.box import ESCAPE_SECONDS
from inhouse.runtime.repl.draft import complete_mention, edit
from inhouse.runtime.session.message_queue import MessageQueue

FOR_THE_PROMPT = (Keys.ControlO, Keys.BackTab, Keys.ControlD)
"""These keys take effect when the turn has ended."""


@dataclass
class Keyboard:
    input: Input
    output: Output
    folder: Path
    queue: MessageQueue
    steer: Callable[[str], None]
    """Adds a typed message to the queue."""
    draft: Buffer = field(default_factory=Buffer)
    later: list[str] = field(default_factory=list)
    """The lines that wait for the turn's end: commands, and whatever was typed after one."""
    _shortcuts: list[KeyPress] = field(default_factory=list)
    _is_alt: bool = False

    @contextlib.contextmanager
    def listening(self, interrupt: Callable[[], object]) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        timer = None

        def take(keys: Iterable[KeyPress], stops: Keys) -> None:
            for key in keys:
                if key.key == stops:
                    interrupt()
                else:
                    self._press(key)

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
            self._hand_to_prompt()

    def take_back(self) -> None:
        """Take back the keys that a finished prompt left over, so that they answer no question."""
        for key in get_typeahead(self.input):
            self._press(key)
        self.output.enable_bracketed_paste()
        self.output.flush()

    def _press(self, key: KeyPress) -> None:
        if key.key == Keys.Enter:
            self._enter()
        elif key.key == Keys.Up:
            self._edit_last_line()
        elif key.key == Keys.Tab:
            complete_mention(self.draft, self.folder)
        elif key.key in FOR_THE_PROMPT:
            self._shortcuts.append(key)
        elif not self._is_alt or isinstance(key.key, Keys):
            edit(self.draft, key)
        self._is_alt = key.key == Keys.Escape

    def _enter(self) -> None:
        is_continued = self.draft.document.text_before_cursor.endswith("\\")
        if is_continued:
            self.draft.delete_before_cursor()
        if is_continued or self._is_alt:
            self.draft.insert_text("\n")
            return
        line = self.draft.text.strip()
        self.draft.reset()
        if not line:
            return
        if self.later or line.startswith("!") or slash.split(line)[0]:
            self.later.append(line)
        else:
            self.steer(line)

    def _edit_last_line(self) -> None:
        """Move the last line that waits back into the draft, in front of what is there."""
        queued = (text for number, text in reversed(self.queue.waiting.items()) if self.queue.remove(number))
        if line := self.later.pop() if self.later else next(queued, ""):
            self.draft.text = "\n".join(filter(None, [line, self.draft.text]))
            self.draft.cursor_position = len(self.draft.text)

    def _hand_to_prompt(self) -> None:
        """Have the next prompts get all that the turn has not taken, as if it were typed there."""
        keys = []
        for line in filter(None, [self.queue.take_all(), *self.later]):
            keys += [KeyPress(Keys.BracketedPaste, line), KeyPress(Keys.Enter, "\r")]
        if self.draft.text:
            keys.append(KeyPress(Keys.BracketedPaste, self.draft.text))
        store_typeahead(self.input, [*keys, *self._shortcuts])
        self.draft.reset()
        self.later = []
        self._shortcuts = []
