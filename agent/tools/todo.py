from typing import Annotated

from inhouse.agent.permissions.effects import READS
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.workspace.files import ToolError
from inhouse.models.profile import Extra


@tool(READS, extra=Extra.TODO, in_scripts=False)
async def todo(context: ToolContext, items: Annotated[str, "One a line, starting with [ ] or, if done, [x]."]) -> str:
    """Replace your to-do list for a long task."""
    if len(items) > context.result_characters:
        raise ToolError(f"The list is over {context.result_characters:,} characters. Shorten it.")
    lines = items.lower().splitlines()
    done = sum("[x]" in line for line in lines)
    left = sum("[ ]" in line for line in lines)
    return f"{done} done, {left} to do."
