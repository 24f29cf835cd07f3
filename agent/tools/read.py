from collections.abc import Sequence

from inhouse.agent.permissions.effects import READS_PATH
from inhouse.agent.text.clipping import clip
from inhouse.agent.text.lines import lines_of
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.editing.seen import Seen, stripped
from inhouse.agent.tools.outputs import NAME
from inhouse.agent.workspace.files import ToolError


@tool(READS_PATH, parallel_group="reads")
async def read(context: ToolContext, path: str, line: int = 1) -> str:
    """Show a file, optionally from a line on, or list a folder."""
    place = context.workspace.locate(path)
    if context.outputs and NAME.fullmatch(path) and not place.exists():
        return _page(context, path, lines_of(context.outputs.read(path)), line)
    if place.is_dir():
        names = sorted(f"{child.name}/" if child.is_dir() else child.name for child in place.iterdir())
        return _page(context, path, names, line)
    text = context.workspace.read(path)
    page = _page(context, path, lines_of(text), line)
    shown = stripped(page.split("\n"))
    earlier = context.seen.get(place)
    context.seen[place] = Seen(hash(text), shown | earlier.lines if earlier else shown)
    return page


def _page(context: ToolContext, path: str, lines: Sequence[str], line: int) -> str:
    """Show as many lines as fit in a result, from number `line` on."""
    if not lines:
        return f"{path} is empty."
    first = max(1, int(line))
    if first > len(lines):
        raise ToolError(f"{path} has only {len(lines)} lines.")
    last = first
    room = context.result_characters - len(lines[first - 1])
    while last < len(lines) and len(lines[last]) < room:
        room -= len(lines[last]) + 1
        last += 1
    shown = clip("\n".join(lines[first - 1 : last]), context.result_characters)
    if last < len(lines):
        return f"{shown}\n[Lines {first} to {last} of {len(lines)}. For more, read from line {last + 1}.]"
    return shown
