import asyncio

from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace.files import ToolError
from inhouse.hardware.errors import Problem


async def find(bench: ToolContext, query: str) -> str:
    """Find code or documents by what they do or say, when you do not know their exact words."""
    assert bench.code_search
    try:
        return await asyncio.to_thread(bench.code_search(await source_files(bench.sandbox)).report, query)
    except Problem as problem:
        raise ToolError(f"{problem.cause} Use search instead.") from problem
