import asyncio

from inhouse.agent.code.code_search import CodeSearch, place_of
from inhouse.agent.tools.bench import Bench
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace import ToolError
from inhouse.hardware.errors import Problem

FILES = 8
PATIENCE = 0.5
"""Seconds for each of reading and embedding what has changed. A first index is built beside the run."""


async def find(bench: Bench, query: str) -> str:
    """Find code or documents by what they do or say, when you do not know their exact words."""
    assert bench.code_search
    try:
        return await asyncio.to_thread(_report, bench.code_search(await source_files(bench.sandbox)), query)
    except Problem as problem:
        raise ToolError(f"{problem.cause} Use search instead.") from problem


def _report(code: CodeSearch, query: str) -> str:
    unread = code.index.refresh(PATIENCE).left
    code.index.embed(PATIENCE)
    lines = []
    for found in code.search(query)[:FILES]:
        lines += [
            place_of(found.hits[0]),
            *(f"  {number}: {text}" for number, text in code.preview(found.hits[0], query)),
        ]
    partial = (
        "\n[The index is still being built, so this may miss something.]" if unread or code.index.backlog() else ""
    )
    return ("\n".join(lines) or "Nothing is like that.") + partial
