import asyncio
import functools
from typing import Annotated

from inhouse.agent.permissions.effects import READS
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace.files import ToolError
from inhouse.hardware.errors import Problem
from inhouse.models.profile import Extra

NO_SYMBOL = "[That name was not found in an installed library, so these results are from the project.]"


@tool(READS, extra=Extra.FIND, parallel_group="reads")
async def find(
    context: ToolContext,
    query: Annotated[str, "What it does or says, or a library's symbol, such as requests.Session.get."],
    library: Annotated[str, "An installed library to look in, as it is imported, or a folder."] = "",
    manuals: Annotated[bool, "Look in the manuals on this machine, not in the project."] = False,
) -> str:
    """Find code or documents by meaning, when you lack their exact words, or get a library's signature and doc."""
    from inhouse.agent.tools.libraries import lookup  # It loads the parsers.

    assert context.code_search
    try:
        if manuals and context.shelf:
            return await asyncio.to_thread(context.shelf().report, query, functools.partial(_may_read, context))
        if description := await lookup.described(context, query, library):
            return description
        if library:
            return await lookup.report(context, query, library)
        report = await asyncio.to_thread(context.code_search(await source_files(context.sandbox)).report, query)
        return f"{report}\n{NO_SYMBOL}" if lookup.SYMBOL.fullmatch(query) else report
    except Problem as problem:
        raise ToolError(f"{problem.cause} Use search instead.") from problem


def _may_read(context: ToolContext, path: str) -> bool:
    return context.for_file(path, writing=False).may_read(path, "find")
