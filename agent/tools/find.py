import asyncio
from typing import Annotated

from inhouse.agent.permissions.effects import READS
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace.files import ToolError
from inhouse.hardware.errors import Problem
from inhouse.models.profile import Extra


@tool(READS, extra=Extra.FIND, parallel_group="reads")
async def find(context: ToolContext, query: Annotated[str, "What it does or says."]) -> str:
    """Find code or documents by meaning, when you lack their exact words."""
    assert context.code_search
    try:
        return await asyncio.to_thread(context.code_search(await source_files(context.sandbox)).report, query)
    except Problem as problem:
        raise ToolError(f"{problem.cause} Use search instead.") from problem
