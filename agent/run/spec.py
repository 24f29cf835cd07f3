"""The description of one run. It is built once, by the session or for a sub-agent, and never changed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from inhouse.agent.context.prompts import Briefing
from inhouse.agent.context.view import NO_EARLIER_TURNS, EarlierTurns
from inhouse.agent.extensions.hooks.runner import Hooks
from inhouse.agent.extensions.instructions import Instructions
from inhouse.agent.model import Actor
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.run.strategy import ChooseStrategies
from inhouse.agent.task import TaskSpec
from inhouse.agent.tools.image_store import ImageStore
from inhouse.agent.tools.outputs import Outputs
from inhouse.agent.tools.toolset import Toolset
from inhouse.agent.user import Ask, NextMessage
from inhouse.agent.verification.found import CheckHistory
from inhouse.agent.workspace.worktrees import Worktrees

if TYPE_CHECKING:  # These are slow to load, and many runs need neither.
    from inhouse.agent.code.code_search import OpenCodeSearch
    from inhouse.agent.manuals.shelf import Shelf
    from inhouse.agent.memory.run_memory import RunMemory


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    task: TaskSpec
    briefing: Briefing
    earlier: EarlierTurns = NO_EARLIER_TURNS
    compacts_first: bool = False
    """Whether the user has asked for the earlier turns to be compacted."""

    actor: Actor
    choose_strategies: ChooseStrategies
    planner: Actor | None = None
    """The model that makes the plan, if not the run's own."""
    summariser: Actor | None = None
    """The model that writes the notes before a compaction, if not the run's own."""

    tools: Toolset
    guard: Guard
    command_seconds: float
    result_characters: int
    outputs: Outputs | None = None
    images: ImageStore | None = None
    memory: "RunMemory | None" = None
    code_search: "OpenCodeSearch | None" = None
    shelf: "Callable[[], Shelf] | None" = None

    ask: Ask
    next_message: NextMessage
    hooks: Hooks
    folder_instructions: Instructions | None = None
    """Finds the instruction files of the folders that the model enters."""
    tell: Callable[[str], None]
    """Gives the user a remark about the run, which is not for the model or the log."""

    check_history: CheckHistory
    worktrees: Worktrees
    attempts_at_once: int = 1
    """How many attempts may be made side by side."""
    keeps_jobs: bool = False
    """Whether background jobs outlast the run, as they do a conversation's turn."""

    subagent: str = ""
    """The name of the sub-agent, if the run is one's."""
    has_own_folder: bool = True
    """False for a sub-agent that only reads. It must leave the checkpoints and the sandbox's jobs alone."""
