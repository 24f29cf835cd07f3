"""What the loop knows of extensions."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from inhouse.agent.events import ToolFinished
from inhouse.agent.extensions.hooks.runner import Hooks
from inhouse.agent.extensions.instructions import Instructions
from inhouse.agent.model import Actor
from inhouse.agent.run.executor import ToolExecutor
from inhouse.agent.task import TaskSpec
from inhouse.serving.chat import Call


@dataclass(frozen=True)
class ParentRun:
    """The run, as a tool that makes calls of its own sees it."""

    job: TaskSpec
    caller: ToolExecutor
    kit: "Extensions"
    only_looks: bool
    seconds_left: float


Nester = Callable[[ParentRun, Call], Awaitable[ToolFinished]]


@dataclass(frozen=True)
class Extensions:
    instructions: Instructions | None = None
    hooks: Hooks = field(default_factory=Hooks)
    nesters: Mapping[str, Nester] = field(default_factory=dict)
    """The tools that make calls of their own."""
    planner: Actor | None = None
    summariser: Actor | None = None
    agent: str = ""
    """The name of the sub-agent, if the run is one's."""
    has_own_folder: bool = True
    """Not so for a sub-agent that only reads. It must leave the checkpoints and the sandbox's jobs alone."""
