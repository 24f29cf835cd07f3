import asyncio

from inhouse.agent.permissions.effects import READS
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace.files import ToolError
from inhouse.hardware.errors import Problem
from inhouse.models.profile import Extra


@tool(READS, extra=Extra.FIND, parallel_group="reads")
async def find(context: ToolContext, query: str) -> str:
    """Find code or documents by what they do or say, when you do not know their exact words."""
    assert context.code_search
    try:
        return await asyncio.to_thread(context.code_search(await source_files(context.sandbox)).report, query)
    except Problem as problem:
        raise ToolError(f"{problem.cause} Use search instead.") from problem
