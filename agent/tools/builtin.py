"""The built-in tools, and which of them a run is offered."""

import pkgutil
from collections.abc import Collection
from dataclasses import replace

from inhouse.agent.tools.definition import ToolDefinition
from inhouse.models.profile import Extra

NAMES = (
    "read",
    "search",
    "glob",
    "edit",
    "write",
    "bash",
    "poll",
    "todo",
    "ask",
    "recall",
    "remember",
    "find",
    "replan",
)
"""The tools in the order of the prompt. Each is defined in this folder, in a file and by a function of its name."""
TOOLS: dict[str, ToolDefinition] = {name: pkgutil.resolve_name(f"{__package__}.{name}:{name}") for name in NAMES}


def offered(extras: Collection[Extra] = (), *, plans: bool = False) -> list[ToolDefinition]:
    """Return the tools of a profile with these extras. `plans` says whether the run begins with a plan."""
    found = []
    for tool in TOOLS.values():
        if (tool.extra and tool.extra not in extras) or (tool.needs_approved_plan and not plans):
            continue
        found.append(tool if Extra.OPERATIONS in extras else _without_operations(tool))
    return found


def _without_operations(tool: ToolDefinition) -> ToolDefinition:
    """Remove the parameters for operations from a tool."""
    if not tool.operations_parameters:
        return tool
    parameters = tool.schema.parameters
    shown = {name: kind for name, kind in parameters["properties"].items() if name not in tool.operations_parameters}
    schema = replace(tool.schema, parameters={**parameters, "properties": shown})
    return replace(tool, schema=schema)
