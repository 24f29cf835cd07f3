"""Where the user types."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import History
from prompt_toolkit.input import Input
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, ConditionalContainer, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.containers import AnyContainer, VerticalAlign
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.output import Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar
from rich.text import Text

from inhouse.hardware.errors import Problem
from inhouse.runtime.display.screen.user_message import MARK
from inhouse.runtime.repl import pasting
from inhouse.runtime.repl.frame import rule

ESCAPE_SECONDS = 0.05
"""How long to wait for the rest of a key's code after an Esc."""
MENU_LINES = 8
STYLE = Style.from_dict(
    {
        "completion-menu": "bg:default fg:default",
        "completion-menu.meta.completion": "bg:default fg:default dim",
        "completion-menu.completion.current": "bg:default fg:ansicyan bold reverse",
        "completion-menu.meta.completion.current": "bg:default fg:ansicyan nodim",
    }
)


@dataclass
class InputBox:
    input: Input
    output: Output
    above: Callable[[int], Text]
    below: Callable[[int], Text]
    draft: str = ""
    """What the next prompt begins with."""
    _history: History | None = None

    def remember(self, line: str) -> None:
        """Add a line that was typed elsewhere to those that Up recalls."""
        if self._history:
            self._history.append_string(line)

    async def message(self, history: History, completer: Completer, shortcuts: Mapping[str, str]) -> str | None:
        """Return what the user types, or None if they exit.

        A key among `shortcuts` gives its line, and keeps the draft for the next time.
        """
        buffer = Buffer(
            completer=ThreadedCompleter(completer),
            history=history,
            complete_while_typing=True,
            document=Document(self.draft),
            tempfile_suffix=".md",
        )
        keys = self._keys(buffer)
        self.draft = ""
        self._history = history
        is_leaving = False
        refusal = ("", "")  # Why no image was pasted, and the text at that time.

        def shortcut(line: str) -> Callable[[KeyPressEvent], None]:
            def give(event: KeyPressEvent) -> None:
                self.draft = buffer.text
                event.app.exit(result=line)

            return give

        for key, line in shortcuts.items():
            keys.add(key, filter=~has_completions)(shortcut(line))

        @keys.add("c-c", filter=has_focus(buffer))
        def _(event: KeyPressEvent) -> None:
            nonlocal is_leaving
            if is_leaving and event.is_repeat:
                event.app.exit()
            is_leaving = not buffer.text
            buffer.reset()

        @keys.add(Keys.BracketedPaste, filter=has_focus(buffer))
        def _(event: KeyPressEvent) -> None:
            buffer.insert_text(pasting.pasted(event.data))

        @keys.add("c-v", filter=has_focus(buffer))
        def _(event: KeyPressEvent) -> None:
            nonlocal refusal
            try:
                buffer.insert_text(pasting.from_clipboard())
            except Problem as problem:
                refusal = f"  {problem.cause} {problem.remedy}", buffer.text

        def below(width: int) -> Text:
            reason, text_then = refusal
            if reason and buffer.text == text_then:
                return Text(reason)
            return Text("  To leave, press Ctrl-C again.") if is_leaving and not buffer.text else self.below(width)

        return await self._run(MARK, buffer, keys, below)

    async def answer(self, prompt: str) -> str | None:
        """Return the answer to a question of the running turn. Esc and Ctrl-C interrupt the turn."""
        buffer = Buffer()
        keys = self._keys(buffer)
        for key in ("escape", "c-c"):
            keys.add(key)(lambda event: event.app.exit(exception=asyncio.CancelledError()))
        line = await self._run(f"{prompt} ", buffer, keys, self.below)
        return None if line is None else line.strip()

    def _keys(self, buffer: Buffer) -> KeyBindings:
        keys = KeyBindings()
        typing = has_focus(buffer)

        @keys.add("enter", filter=typing)
        def _(event: KeyPressEvent) -> None:
            state = buffer.complete_state
            chosen = None
            if state and state.completions:
                chosen = state.current_completion or state.completions[0]
            if chosen and chosen.text.startswith("@") and chosen.text.strip() not in buffer.text.split():
                buffer.apply_completion(chosen)
            elif buffer.document.text_before_cursor.endswith("\\"):
                buffer.delete_before_cursor()
                buffer.insert_text("\n")
            else:
                buffer.append_to_history()
                event.app.exit(result=buffer.text)

        keys.add("c-j", filter=typing)(lambda _: buffer.insert_text("\n"))
        keys.add("escape", "enter", filter=typing)(lambda _: buffer.insert_text("\n"))
        keys.add("escape", filter=has_completions)(lambda _: buffer.cancel_completion())
        keys.add("c-d", filter=typing & Condition(lambda: not buffer.text))(lambda event: event.app.exit())
        keys.add("c-z")(lambda event: event.app.suspend_to_background())
        return keys

    async def _run(self, mark: str, buffer: Buffer, keys: KeyBindings, below: Callable[[int], Text]) -> str | None:
        def prefix(line: int, wraps: int) -> StyleAndTextTuples:
            return [("", "  ")] if line or wraps else [("bold", mark)]

        search = SearchToolbar(ignore_case=True)
        control = BufferControl(buffer, search_buffer_control=search.control, preview_search=True)
        parts = [
            Window(height=1),
            self._line(self.above),
            Window(control, wrap_lines=True, dont_extend_height=True, get_line_prefix=prefix),
            search,
            self._line(rule),
            ConditionalContainer(self._line(below), ~has_completions),
            CompletionsMenu(MENU_LINES),
        ]
        app = Application[str | None](
            Layout(HSplit(parts, align=VerticalAlign.TOP)),
            STYLE,
            key_bindings=keys,
            erase_when_done=True,
            input=self.input,
            output=self.output,
        )
        app.ttimeoutlen = app.timeoutlen = ESCAPE_SECONDS
        try:
            return await app.run_async(set_exception_handler=False, handle_sigint=False)
        except EOFError:
            return None

    def _line(self, draw: Callable[[int], Text]) -> AnyContainer:
        def pieces() -> StyleAndTextTuples:
            line = draw(self.output.get_size().columns - 1)
            names = {"dim": "dim", "cyan": "ansicyan", "red": "ansired"}
            return [(names[str(s.style)], line.plain[s.start : s.end]) for s in line.spans] or [("", line.plain)]

        return Window(FormattedTextControl(pieces), height=1)
