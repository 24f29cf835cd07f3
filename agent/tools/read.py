from collections.abc import Sequence

from inhouse.agent.text.clipping import clip
from inhouse.agent.text.lines import lines_of
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.editing.seen import Seen, stripped
from inhouse.agent.tools.outputs import NAME
from inhouse.agent.workspace.files import ToolError


async def read(bench: ToolContext, path: str, line: int = 1) -> str:
    """Show a file, optionally from a line on, or list a folder."""
    place = bench.workspace.locate(path)
    if bench.outputs and NAME.fullmatch(path) and not place.exists():
        return _page(bench, path, lines_of(bench.outputs.read(path)), line)
    if place.is_dir():
        names = sorted(f"{child.name}/" if child.is_dir() else child.name for child in place.iterdir())
        return _page(bench, path, names, line)
    text = bench.workspace.read(path)
    page = _page(bench, path, lines_of(text), line)
    shown = stripped(page.split("\n"))
    earlier = bench.seen.get(place)
    bench.seen[place] = Seen(hash(text), shown | earlier.lines if earlier else shown)
    return page


def _page(bench: ToolContext, path: str, lines: Sequence[str], line: int) -> str:
    """Show as many lines as fit in a result, from number `line` on."""
    if not lines:
        return f"{path} is empty."
    first = max(1, int(line))
    if first > len(lines):
        raise ToolError(f"{path} has only {len(lines)} lines.")
    room, last = bench.result_characters - len(lines[first - 1]), first
    while last < len(lines) and (room := room - len(lines[last]) - 1) >= 0:
        last += 1
    shown = clip("\n".join(lines[first - 1 : last]), bench.result_characters)
    if last < len(lines):
        return f"{shown}\n[Lines {first} to {last} of {len(lines)}. For more, read from line {last + 1}.]"
    return shown
