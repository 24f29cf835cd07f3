"""The line that says what a run is busy with, and for how long it has run."""

import time
from dataclasses import dataclass, field

from rich.text import Text

from inhouse.runtime.display.terminal import FRAMES, styled
from inhouse.serving.chat import Delta

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
BAR_WIDTH = 16


@dataclass
class Activity:
    doing: Text = field(default_factory=lambda: Text("Getting ready"))
    _since: float = field(default_factory=time.monotonic)

    def follow(self, delta: Delta) -> None:
        if delta.reading:
            done, total = delta.reading
            filled = BAR_WIDTH * done // max(1, total)
            bar = ("█" * filled, "cyan"), ("░" * (BAR_WIDTH - filled), "dim")
            self.doing = styled(("Reading ", ""), *bar, (f" {done:,} of {total:,} tokens", ""))
        elif delta.calling:
            self.doing = Text(f"Writing a call, {delta.calling:,} tokens")
        elif delta.text:
            self.doing = Text("Thinking" if delta.thinking else "Writing")

    def draw(self, width: int, hint: str) -> Text:
        seconds = time.monotonic() - self._since
        minutes, rest = divmod(int(seconds), 60)
        elapsed = f"{minutes} min {rest} s" if minutes else f"{rest} s"
        end = Text(f" · {elapsed} · {hint}" if hint else f" · {elapsed}", "dim")
        line = styled((f"{SPINNER[int(seconds * FRAMES) % len(SPINNER)]} ", "cyan")) + self.doing
        line.truncate(max(12, width - end.cell_len), overflow="ellipsis")
        return line + end
