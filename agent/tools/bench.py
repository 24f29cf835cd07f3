"""What a tool works with."""

from dataclasses import dataclass

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.workspace import Workspace


@dataclass(frozen=True)
class Bench:
    sandbox: Sandbox
    command_seconds: float
    result_characters: int

    @property
    def workspace(self) -> Workspace:
        return self.sandbox.workspace
