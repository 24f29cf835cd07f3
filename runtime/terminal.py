"""Writing to the terminal: results on standard output, progress on standard error, and all of it as plain text."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from rich import progress
from rich.console import Console
from rich.status import Status
from rich.text import Text

from inhouse.models.progress import Advance

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """`text` with everything that a terminal would obey spelt out."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def edit(file: Path) -> bool:
    """Open the user's editor, and say whether it ended well."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    return not subprocess.run(["/bin/sh", "-c", f'{editor} "$0"', file], stdout=2).returncode


class Terminal:
    def __init__(self, *, all_results: bool = False) -> None:
        """With `all_results`, as for a replay, notes go to standard output too."""
        self._out = Console(soft_wrap=True)
        self._err = Console(soft_wrap=True, stderr=not all_results)
        self._status = Status("", console=self._err, refresh_per_second=4)
        self._streamed = ""

    def result(self, text: str, style: str = "") -> None:
        self.end_status()
        self._out.print(Text(inert(text), style))

    def coloured(self, *pieces: tuple[str, str]) -> None:
        """A line of results, in pieces that each have a style."""
        self._out.print(Text.assemble(*((inert(text), style) for text, style in pieces)))

    @property
    def width(self) -> int:
        return self._out.width

    def note(self, text: str, style: str = "") -> None:
        self.end_status()
        self._err.print(Text(inert(text), style))

    def status(self, more: str) -> None:
        """Until the next line, show a spinner and the latest of what the model is writing."""
        if self._err.is_interactive:
            self._streamed = (self._streamed + inert(more).replace("\n", " "))[-max(10, self._err.width - 4) :]
            self._status.update(Text(self._streamed or "Working", "dim"))
            self._status.start()

    def end_status(self) -> None:
        self._status.stop()
        self._streamed = ""

    @contextlib.contextmanager
    def step(self, title: str) -> Iterator[Advance]:
        started = time.monotonic()
        with (self._bar if self._err.is_interactive else self._lines)(inert(title)) as advance:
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
        """For a log: a line at the start, and then at most one every 15 seconds."""
        self.note(f"{title}...")
        last = time.monotonic()

        def advance(share: float) -> None:
            nonlocal last
            if time.monotonic() - last > 15:
                last = time.monotonic()
                self.note(f"  {share:.0%}")

        yield advance
