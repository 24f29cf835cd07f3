"""What a tool works with."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from inhouse.agent.guard import Guard
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.user import Ask, nobody
from inhouse.agent.workspace import Workspace

if TYPE_CHECKING:
    from inhouse.agent.code.code_search import CodeSearch
    from inhouse.agent.memory.run_memory import RunMemory


@dataclass(frozen=True)
class Bench:
    guard: Guard
    command_seconds: float
    result_characters: int
    memory: "RunMemory | None" = None
    code_search: "Callable[[Collection[str]], CodeSearch] | None" = None
    """Over the files that are named."""
    ask: Ask = nobody

    @property
    def sandbox(self) -> Sandbox:
        return self.guard.sandbox

    @property
    def workspace(self) -> Workspace:
        return self.sandbox.workspace
