"""What a tool works with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from inhouse.agent.permissions.guard import Guard
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.text.clipping import clip
from inhouse.agent.tools.definition import Plugin
from inhouse.agent.tools.editing.seen import Seen
from inhouse.agent.tools.outputs import Outputs
from inhouse.agent.user import Ask, nobody
from inhouse.agent.workspace.files import Workspace
from inhouse.serving.chat import Message

if TYPE_CHECKING:
    from inhouse.agent.code.code_search import CodeSearch
    from inhouse.agent.memory.run_memory import RunMemory

MARGIN = 200
"""For the line that a tool adds to output that it has shortened itself."""


@dataclass(frozen=True)
class ToolContext:
    guard: Guard
    command_seconds: float
    result_characters: int
    memory: "RunMemory | None" = None
    code_search: "Callable[[Collection[str]], CodeSearch] | None" = None
    """Over the files that are named."""
    ask: Ask = nobody
    outputs: Outputs | None = None
    plugins: Mapping[str, Plugin] = field(default_factory=dict)
    seen: dict[Path, Seen] = field(default_factory=dict)
    conversation: Callable[[], Sequence[Message]] = tuple
    """Gives what the model has in its context, where earlier turns, aids and commands may have shown it a file."""

    def shown(self, output: str) -> str:
        """What the model and the log get of a result."""
        output = self.guard.masked(output).encode(errors="replace").decode()
        if len(output) <= self.result_characters + MARGIN:
            return output
        rest = f"\n[For the rest, read the path {self.outputs.keep(output)}]" if self.outputs else ""
        return clip(output, self.result_characters) + rest

    @property
    def sandbox(self) -> Sandbox:
        return self.guard.sandbox

    @property
    def workspace(self) -> Workspace:
        return self.sandbox.workspace
