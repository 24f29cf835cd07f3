"""The one place that decides whether a call may run, and what of its output may be seen."""

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.user import Ask
from inhouse.serving.chat import Call


class Guard:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox

    async def admit(self, call: Call, ask: Ask) -> None:
        """Raises ToolError if `call` may not run."""

    def masked(self, text: str) -> str:
        return text

    def close(self) -> None:
        """End whatever the run has left running."""
