"""Writing to the terminal: results on standard output, progress on standard error, and all of it as plain text."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from rich import progress
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from inhouse.hardware.errors import Problem
from inhouse.models.progress import Advance

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
FRAMES = 6
"""How often a second the live lines are redrawn. On a CPU, each frame takes time from the model."""
WIDEST_IN_A_LOG = 240


def inert(text: str) -> str:
    """Return the text with every control character that a terminal would obey spelt out."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 line" or "2,048 lines"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def edit(file: Path) -> bool:
    """Open the user's editor, and say whether it ended well."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    return not subprocess.run(["/bin/sh", "-c", f'{editor} "$0"', file], stdout=2).returncode


def styled(*pieces: tuple[str, str]) -> Text:
    return Text.assemble(*((inert(text), style) for text, style in pieces))


class Terminal:
    def __init__(self, *, all_results: bool = False) -> None:
        """With `all_results`, as for a replay, notes go to standard output too."""
        self._out = Console(soft_wrap=True)
        self._err = Console(soft_wrap=True, stderr=not all_results)
        self._draw: Callable[[], Iterable[Text]] | None = None
        self._live: Live | None = None
        self._has_gap = False

    @property
    def width(self) -> int:
        return (self._err if self._err.is_interactive else self._out).width

    @property
    def height(self) -> int:
        return self._err.height

    @property
    def is_screen(self) -> bool:
        """Say whether results and notes both go to a person, who need not be shown anything twice."""
        return self._out.is_interactive and self._err.is_interactive

    def result(self, text: str, style: str = "") -> None:
        self.coloured((text, style))

    def coloured(self, *pieces: tuple[str, str]) -> None:
        """Print a line of results, in pieces that each have a style."""
        self._has_gap = False
        with self.aside():
            self._out.print(styled(*pieces))

    def note(self, text: str, style: str = "") -> None:
        self.show([styled((text, style))])

    def show(self, lines: Sequence[Text]) -> None:
        """Print notes whose text is inert already. A leading blank line is dropped if there is one already."""
        if self._has_gap and lines and not lines[0]:
            lines = lines[1:]
        if lines:
            self._has_gap = not lines[-1]
            with self.aside():
                self._err.print(Text("\n").join(lines))

    def problem(self, problem: Problem) -> None:
        self.note(problem.cause, "bold red")
        self.note(problem.remedy)

    def indent(self, gutter: str, lines: Iterable[Text]) -> list[Text]:
        """Indent the lines. On a screen long ones are wrapped, so that no part of one starts at the margin and passes
        for ours.
        """
        if self._err.is_interactive:
            room = max(8, self.width - len(gutter))
            lines = (part for line in lines for part in line.wrap(self._err, room, overflow="fold", tab_size=4))
        return [styled((gutter, "dim")) + line for line in lines]

    def cut(self, line: Text, spare: int = 0) -> Text:
        """Cut the line to one row of the screen, less `spare` columns."""
        line.expand_tabs(4)
        width = self.width if self._err.is_interactive else WIDEST_IN_A_LOG
        line.truncate(max(width - spare, width // 2), overflow="ellipsis")
        return line

    @contextlib.contextmanager
    def live(self, draw: Callable[[], Iterable[Text]] | None) -> Iterator[None]:
        """On a screen, keep what `draw` gives below all else. Another thread calls it."""
        before = self._draw
        self._switch(draw)
        try:
            yield
        finally:
            self._switch(before)

    def aside(self) -> contextlib.AbstractContextManager[None]:
        """Take the live lines away meanwhile."""
        return self.live(None)

    def _switch(self, draw: Callable[[], Iterable[Text]] | None) -> None:
        if self._live:
            self._live.stop()
        self._draw = draw
        self._live = None
        if draw and self._err.is_interactive:
            self._live = Live(
                console=self._err,
                get_renderable=lambda: Group(*map(self.cut, list(draw())[1 - self.height :])),
                transient=True,
                refresh_per_second=FRAMES,
                redirect_stdout=False,
            )
            self._live.start(refresh=True)

    @contextlib.contextmanager
    def step(self, title: str) -> Iterator[Advance]:
        started = time.monotonic()
        show_progress = self._bar if self._err.is_interactive else self._lines
        with self.aside(), show_progress(inert(title)) as advance:
            yield advance
        self.note(f"{title}: done in {time.monotonic() - started:.1f} s", "dim")

    @contextlib.contextmanager
    def _bar(self, title: str) -> Iterator[Advance]:
        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
        )
        with progress.Progress(*columns, console=self._err, transient=True, refresh_per_second=4) as bar:
            task = bar.add_task(title, total=None)
            yield lambda share: bar.update(task, total=1, completed=min(share, 0.999))

    @contextlib.contextmanager
    def _lines(self, title: str) -> Iterator[Advance]:
        """Show progress in a log: a line at the start, and then at most one every 15 seconds."""
        self.note(f"{title}...")
        last = time.monotonic()

        def advance(share: float) -> None:
            nonlocal last
            if time.monotonic() - last > 15:
                last = time.monotonic()
                self.note(f"  {share:.0%}")

        yield advance
