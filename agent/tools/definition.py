"""A tool that one run has and another has not. It is judged, budgeted, checkpointed and logged as a built-in one is."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from inhouse.serving.chat import Tool

if TYPE_CHECKING:
    from inhouse.agent.tools.context import ToolContext


@dataclass(frozen=True)
class Plugin:
    tool: Tool
    run: Callable[["ToolContext", Mapping[str, Any]], Awaitable[str]]
    """Gets arguments that fit the tool's schema. Raises ToolError for what the model should be told."""
    reads_only: bool = False
    """It then runs beside other reads, with no checkpoint, and before a plan is approved."""
    pinned: bool = False
    """Its schema is then always in the prompt. Others are deferred once they pass a budget."""
    reaches_out: bool = False
    """It changes things beyond the sandbox and undo, so the user is asked unless a rule decides."""
