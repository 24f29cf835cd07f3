"""The line that says what a run is busy with, and for how long it has run."""

import time
from dataclasses import dataclass, field

from rich.text import Text

from inhouse.runtime.display.terminal import FRAMES, counted, styled
from inhouse.serving.chat import Delta

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
BAR_WIDTH = 16
REPORT_SECONDS = 60


@dataclass
class Activity:
    doing: Text = field(default_factory=lambda: Text("Getting ready"))
    _since: float = field(default_factory=time.monotonic)
    _last_news: float = field(default_factory=time.monotonic)
    _pieces: int = 0
    """How many pieces of the reply have arrived. A piece is about a token."""

    def begin(self, doing: Text) -> None:
        self.doing = doing
        self._last_news = time.monotonic()
        self._pieces = 0

    def report(self) -> str:
        """Return a line of progress for output that is not a screen, if there has been no news for a minute."""
        now = time.monotonic()
        if now - self._last_news < REPORT_SECONDS:
            return ""
        self._last_news = now
        return f"  {self.doing.plain}"

    def follow(self, delta: Delta) -> None:
        if delta.reading:
            done, total = delta.reading
            filled = BAR_WIDTH * done // max(1, total)
            bar = ("█" * filled, "cyan"), ("░" * (BAR_WIDTH - filled), "dim")
            self.doing = styled(("Reading ", ""), *bar, (f" {done:,} of {total:,} tokens", ""))
        elif delta.calling:
            self.doing = Text(f"Writing a call, {delta.calling:,} tokens")
        elif delta.text:
            self._pieces += 1
            self.doing = Text(f"{'Thinking' if delta.thinking else 'Writing'}, {counted(self._pieces, 'token')}")

    def draw(self, width: int, hint: str) -> Text:
        seconds = time.monotonic() - self._since
        minutes, rest = divmod(int(seconds), 60)
        elapsed = f"{minutes} min {rest} s" if minutes else f"{rest} s"
        end = Text(f" · {elapsed} · {hint}" if hint else f" · {elapsed}", "dim")
        line = styled((f"{SPINNER[int(seconds * FRAMES) % len(SPINNER)]} ", "cyan")) + self.doing
        line.truncate(max(12, width - end.cell_len), overflow="ellipsis")
        return line + end
