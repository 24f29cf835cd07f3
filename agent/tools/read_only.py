"""The read-only shell of plan mode and of sub-agents that only explore."""

from dataclasses import replace

from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import ToolDefinition, ToolResult
from inhouse.serving.chat import Call


def read_only_form(tool: ToolDefinition) -> ToolDefinition:
    """Return a shell as one whose commands the sandbox lets change nothing, and any other tool as it is."""
    if not tool.effects.is_shell:
        return tool

    async def handler(context: ToolContext, call: Call) -> str | ToolResult:
        return await tool.handler(replace(context, read_only=True), call)

    return replace(tool, effects=replace(tool.effects, is_read_only=True), handler=handler)
