from pathlib import PurePosixPath
from typing import Annotated

from inhouse.agent.permissions.effects import WRITES_PATH
from inhouse.agent.text.lines import BOM, lines_of, usual_ending, with_line_endings_of
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.editing import slips
from inhouse.agent.tools.editing.changing import as_read, change, create, place_to_change
from inhouse.agent.tools.editing.notebook import HEADING, notebook_in
from inhouse.agent.tools.editing.seen import lines_shown, stripped
from inhouse.agent.workspace.files import UNDECODED, ToolError

UNESCAPED = " Each literal \\n was taken as a line break."


@tool(WRITES_PATH)
async def write(
    context: ToolContext, path: Annotated[str, "The file."], content: Annotated[str, "Its whole text."]
) -> str:
    """Create a file, or replace all of it."""
    meant = _as_meant(path, content)
    note = UNESCAPED if meant != content else ""
    if not place_to_change(context, path).exists():
        return create(context, path, meant) + note
    before = context.workspace.read(path)

    def replacement() -> str:
        notebook = notebook_in(path, before)
        text = _unnumbered(meant, as_read(path, before))
        after = rewritten(before, notebook.with_text(text) if notebook and HEADING.match(text) else text)
        if not context.elsewhere:
            _require_seen(context, path, as_read(path, before), as_read(path, after))
        return after

    change(context, path, before, replacement)
    return f"Replaced {path}.{note}"


def _as_meant(path: str, content: str) -> str:
    """Undo doubled escapes, in a text that is one line and either ends in one or is valid Python only without them."""
    if "\n" in content.rstrip("\n") or "\\n" not in content:
        return content
    if content.endswith("\\n") and content.count("\\n") > 1:
        return slips.unescaped(content)
    return slips.first_valid(path, "", content, [slips.unescaped(content)])


def _unnumbered(content: str, before: str) -> str:
    """Remove the line numbers from a text that was copied with them from a reading of the file."""
    lines = lines_of(content)
    if not all(line.startswith(f"{number}\t") for number, line in enumerate(lines, 1)):
        return content
    bare = slips.without_line_numbers(content)
    known = stripped(lines_of(before))
    return bare if len(stripped(lines_of(bare)) & known) > len(stripped(lines) & known) else content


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
    """Refuse to drop a line that the model does not know to be in the file.

    A shorter text that keeps no line was not made from the file. Having got that with the task is then not enough.
    """
    lines = lines_of(before)
    old, new = stripped(lines), stripped(lines_of(after))
    unseen = old - new
    if seen := context.seen.get(context.workspace.locate(path)):
        unseen -= seen.lines
    if unseen:
        starts_afresh = old.isdisjoint(new) and len(new) < len(old) and not context.plain_results
        messages = (message for message in context.conversation() if not (starts_afresh and message.role == "user"))
        unseen -= lines_shown(PurePosixPath(path).name, messages)
    if not unseen:
        return
    first = next(number for number, line in enumerate(lines, 1) if line.strip() in unseen)
    if len(lines[first - 1]) > context.result_characters:
        raise ToolError(f"That would drop line {first} of {path}, which is too long to be shown. Use edit or bash.")
    raise ToolError(
        f"That would drop lines of {path} that you have not read. "
        f"Read it from line {first} first, or use edit, which adds to the end if old is empty."
    )
