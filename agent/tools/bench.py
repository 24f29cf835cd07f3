"""What a tool works with."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.workspace import Workspace

if TYPE_CHECKING:
    from inhouse.agent.code.code_search import CodeSearch
    from inhouse.agent.memory.run_memory import RunMemory


@dataclass(frozen=True)
class Bench:
    sandbox: Sandbox
    command_seconds: float
    result_characters: int
    memory: "RunMemory | None" = None
    code_search: "Callable[[Collection[str]], CodeSearch] | None" = None
    """Over the files that are named."""

    @property
    def workspace(self) -> Workspace:
        return self.sandbox.workspace
