from inhouse.agent.clipping import clip
from inhouse.agent.tools.bench import Bench
from inhouse.agent.tools.layout import lines_of
from inhouse.agent.tools.outputs import NAME
from inhouse.agent.workspace import ToolError


async def read(bench: Bench, path: str, line: int = 1) -> str:
    """Show a file, optionally from a line on, or list a folder."""
    place = bench.workspace.locate(path)
    if bench.outputs and NAME.fullmatch(path) and not place.exists():
        lines = lines_of(bench.outputs.read(path))
    elif place.is_dir():
        lines = sorted(child.name + "/" * child.is_dir() for child in place.iterdir())
    else:
        lines = lines_of(text := bench.workspace.read(path))
        bench.seen[place] = hash(text)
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
