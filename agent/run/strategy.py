"""How an attempt deals with the model. The plain way is in `plain.py`, and the aids come in only through this."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from inhouse.agent.context.prompts import Briefing
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.agent.extensions.hooks.runner import Hooks
from inhouse.agent.model import Actor
from inhouse.agent.permissions.effects import READS_PATH
from inhouse.agent.permissions.judge import deciding, judge
from inhouse.agent.run.stuck import StuckDetector
from inhouse.agent.task import TaskSpec
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.toolset import Toolset
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.models.profile import Sampling
from inhouse.serving.chat import Call, Message, Reply, Request

VARIED = Sampling(temperature=0.8)


@dataclass(frozen=True)
class Review:
    """What a strategy makes of a reply."""

    calls: tuple[Call, ...]
    """The calls that the reply stands for."""
    objection: str = ""
    retry: Request | None = None
    """What to ask instead, if the reply is better discarded."""
    gives_up: bool = False
    """Whether the objection ends the attempt."""


class Strategy(Protocol):
    """The way of one attempt."""

    @property
    def stops_on_pass(self) -> bool:
        """Whether each change is checked at once, without waiting for the model to say that it has finished."""

    def opening(self) -> tuple[Message, ...]:
        """Return the first messages, from the system text to the task."""

    def request(self, conversation: ModelView) -> Request:
        """Return the next request, without its messages."""

    def review(self, request: Request, reply: Reply, detector: StuckDetector, failing: bool) -> Review:
        """Accept a reply or object to it. `failing` says whether the check is known to fail just now."""

    def after_failure(self, verdict: Checked) -> str | None:
        """Return what to tell the model of a failed check, or None to give up the attempt."""


class Strategies(Protocol):
    """The ways of all the attempts of one run."""

    @property
    def attempts(self) -> int:
        """How many attempts the run may make."""

    def subjects(self) -> Iterable[str]:
        """Return the files that the task is about, as far as that is known before the first reply."""

    def in_order(self, briefing: Briefing) -> Iterator[Strategy]:
        """Yield a strategy for each attempt, without end."""

    def resumed(self, briefing: Briefing, opening: Sequence[Message]) -> Strategy:
        """Return the strategy for an attempt that began with `opening` and was cut short."""

    def check_seconds(self, attempt: int, timeouts: int) -> float:
        """Return how long the check may take in an attempt, after it has timed out so many times."""


@dataclass(frozen=True)
class StartingPoint:
    """What is known of a run when its strategies are chosen."""

    task: TaskSpec
    actor: Actor
    tools: Toolset
    context: ToolContext
    hooks: Hooks
    earlier: Sequence[Message]
    """The messages of earlier turns."""
    changes: Changes
    first_check: Callable[[], Awaitable[Checked | None]]
    """Gives the check's result from before any change. That runs the check, unless the log has it."""

    @property
    def workspace(self) -> Workspace:
        return self.context.workspace

    def read(self, name: str) -> str | None:
        """Return a file's text to show with the task, or None if it is none or a rule or a hook has a say in it."""
        call = Call("read", {"path": name})
        is_allowed = deciding(judge(self.workspace, call, READS_PATH)).verdict.decision == "allow"
        if is_allowed and not self.hooks.may_block(call, self.workspace):
            with contextlib.suppress(ToolError, OSError):
                return self.workspace.read(name)
        return None


ChooseStrategies = Callable[[StartingPoint], Awaitable[Strategies]]


def for_retry(sampling: Sampling) -> Sampling:
    """Return the sampling for a way that is tried again, which would go just as before if it were greedy."""
    return sampling if sampling.temperature else VARIED
