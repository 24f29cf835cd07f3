"""The lines around what is typed: a rule that names the modes, and the status line."""

from dataclasses import dataclass

from rich.text import Text

from inhouse.agent import events
from inhouse.runtime.display.terminal import styled
from inhouse.serving.chat import Delta

RULE = "─"


@dataclass
class StatusLine:
    model: str = ""
    sandbox: str = ""
    context: int | None = None
    used: int = 0
    speed: float = 0

    def follow(self, event: events.Event | Delta) -> None:
        if isinstance(event, events.Replied):
            usage = event.usage
            self.used = usage.total
            if usage.decode_seconds:
                self.speed = usage.generated / usage.decode_seconds

    def line(self, width: int) -> Text:
        used = f"{self.used / self.context:.0%} of {self.context // 1024}K" if self.context else f"{self.used:,} tokens"
        facts = []
        if self.used or self.context:
            facts.append(f"context {used}")
        if self.speed:
            facts.append(f"{self.speed:.1f} tok/s")
        sandbox = ("no sandbox", "red") if self.sandbox == "none" else (f"sandbox {self.sandbox}", "dim")
        rest = styled(*((f" · {fact}", "dim") for fact in facts), (" · ", "dim"), sandbox)
        name = styled((f"  {self.model}", "dim"))
        name.truncate(max(12, width - rest.cell_len), overflow="ellipsis")
        return name + rest


def rule(width: int, *modes: str) -> Text:
    named = (piece for mode in modes if mode for piece in ((f"{RULE * 2} ", "dim"), (f"{mode} ", "cyan")))
    line = styled(*named, (RULE * width, "dim"))
    line.truncate(width, overflow="crop")
    return line
