from pathlib import PurePosixPath

from inhouse.agent.permissions.effects import WRITES_PATH
from inhouse.agent.text.lines import BOM, lines_of, usual_ending, with_line_endings_of
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.editing.changing import change
from inhouse.agent.tools.editing.seen import lines_shown, stripped
from inhouse.agent.workspace.files import UNDECODED, ToolError


@tool(WRITES_PATH)
async def write(context: ToolContext, path: str, content: str) -> str:
    """Create a file, or replace all of it."""
    if not context.workspace.locate(path, writing=True).exists():
        return f"Created {path}.{change(context, path, None, lambda: content)}"
    before = context.workspace.read(path)

    def replacement() -> str:
        after = rewritten(before, content)
        _require_seen(context, path, before, after)
        return after

    return f"Replaced {path}.{change(context, path, before, replacement)}"


def rewritten(before: str, content: str) -> str:
    """Give `content` the byte order mark and the line endings of the file that it replaces."""
    if UNDECODED.search(before):
        raise ToolError("The file is not in UTF-8, and replacing it would garble it. Use edit, with plain ASCII.")
    text = before.removeprefix(BOM)
    after = with_line_endings_of(text, content.removeprefix(BOM), usual_ending(text))
    if after == text:
        raise ToolError("No change: the file already has this content.")
    return BOM + after if before.startswith(BOM) else after


def _require_seen(context: ToolContext, path: str, before: str, after: str) -> None:
    """Refuse to drop a line that the model does not know to be in the file."""
    lines = lines_of(before)
    unseen = stripped(lines) - stripped(lines_of(after))
    if seen := context.seen.get(context.workspace.locate(path)):
        unseen -= seen.lines
    if unseen:
        unseen -= lines_shown(PurePosixPath(path).name, context.conversation())
    if not unseen:
        return
    first = next(number for number, line in enumerate(lines, 1) if line.strip() in unseen)
    if len(lines[first - 1]) > context.result_characters:
        raise ToolError(f"That would drop line {first} of {path}, which is too long to be shown. Use edit or bash.")
    raise ToolError(
        f"That would drop lines of {path} that you have not read. "
        f"Read it from line {first} first, or use edit, which adds to the end if old is empty."
    )
