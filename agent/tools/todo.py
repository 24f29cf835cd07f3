from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import ToolError


async def todo(bench: ToolContext, items: str) -> str:
    """Replace your to-do list for a long task. One item a line, starting with [ ] or, once it is done, [x]."""
    if len(items) > bench.result_characters:
        raise ToolError(f"The list is over {bench.result_characters:,} characters. Shorten it.")
    lines = items.lower().splitlines()
    done, left = (sum(mark in line for line in lines) for mark in ("[x]", "[ ]"))
    return f"{done} done, {left} to do."
