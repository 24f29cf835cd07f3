from inhouse.agent.tools.bench import Bench
from inhouse.agent.tools.changing import change
from inhouse.agent.tools.layout import BOM, with_line_endings_of
from inhouse.agent.workspace import ToolError


async def write(bench: Bench, path: str, content: str) -> str:
    """Create a file, or replace all of it."""
    before = bench.workspace.read(path) if bench.workspace.locate(path, writing=True).exists() else None
    warning = change(bench, path, before, lambda: rewritten(before, content))
    return f"{'Created' if before is None else 'Replaced'} {path}.{warning}"


def rewritten(before: str | None, content: str) -> str:
    if before is None:
        return content
    after = BOM * before.startswith(BOM) + with_line_endings_of(before, content.removeprefix(BOM))
    if after == before:
        raise ToolError("No change: the file already has this content.")
    return after
