"""What the user asked for, and the check that decides whether it is done."""

import time
from dataclasses import dataclass

from inhouse.agent.events import Checked, Standing
from inhouse.agent.run.limits import Limits
from inhouse.agent.tools import TOOLS
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.deferred import Deferred
from inhouse.agent.tools.outputs import KEPT_CHARACTERS
from inhouse.models.profile import Profile
from inhouse.serving.chat import Message, Tool


@dataclass(frozen=True)
class TaskSpec:
    task: str
    check: str | None
    check_seconds: float
    limits: Limits
    profile: Profile
    recalled: tuple[str, ...] = ()
    knows: bool = False
    """Whether a fact among those is close to the task."""
    map: str = ""
    tools: tuple[Tool, ...] = TOOLS
    deferred: Deferred = Deferred()  # noqa: RUF009
    plans: bool = False
    """Whether nothing may change until the user has approved a plan."""
    earlier: tuple[Message, ...] = ()
    """The conversation that the run goes on from."""
    role: str = ""
    """What a sub-agent is told of itself."""
    instructions: str = ""
    """The user's and the project's, whatever the task."""
    background: tuple[str, ...] = ()
    """What hooks, skills and the instructions of folders add to this task."""

    async def run_check(self, bench: ToolContext) -> Checked:
        assert self.check
        started = time.monotonic()
        command = bench.workspace.masks.restored(self.check)
        result = await bench.sandbox.run(["bash", "-c", command], self.check_seconds, KEPT_CHARACTERS)
        output = bench.shown(result.output.replace(f"{bench.workspace.root}/", "").strip())
        if result.status is None:
            output = f"{output}\nThe check was stopped after {self.check_seconds:g} seconds.".lstrip()
        return Checked(self.check, result.status == 0, result.status, output, round(time.monotonic() - started, 3))

    def standing(self, verdict: Checked | None) -> Standing:
        if not self.check:
            return "unchecked"
        return "not_run" if verdict is None else "passed" if verdict.passed else "failed"
