import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from inhouse.agent.documents.conversion import is_document, is_web_page, suffix_of, uncompressed
from inhouse.agent.documents.formats import SCAN
from inhouse.agent.documents.store import converted
from inhouse.agent.permissions.effects import READS_PATH
from inhouse.agent.text.clipping import clip, fitting
from inhouse.agent.text.lines import lines_of
from inhouse.agent.tools import image_store, pictures
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import ToolResult, tool
from inhouse.agent.tools.editing.notebook import USAGE, notebook_in
from inhouse.agent.tools.editing.seen import Seen, stripped
from inhouse.agent.tools.outputs import NAME
from inhouse.agent.tools.paths import require_existing
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.serving.images import FORMATS

WITHOUT_MARKUP = "[This is the page's text. For its source, which is what edit changes, set as_text to false.]"


@tool(READS_PATH, parallel_group="reads")
async def read(
    context: ToolContext,
    path: Annotated[str, "The file or folder."],
    offset: Annotated[int, "The first line, from 1."] = 1,
    limit: Annotated[int, "How many lines."] = 0,
    as_text: Annotated[bool | None, "For HTML: its text, without markup."] = None,
    page: Annotated[int, "For a PDF: the page to show as a picture."] = 0,
) -> str | ToolResult:
    """Show a file with numbered lines, show an image, or list a folder. PDF and Office files are shown as text."""
    place = context.workspace.locate(path)
    room = context.result_characters
    if context.outputs and NAME.fullmatch(path) and not place.exists():
        return _page(path, lines_of(context.outputs.read(path)), offset, limit, room)[0]
    if image_store.NAME.fullmatch(path) and not place.exists():
        return pictures.show_stored(context, path)
    await require_existing(context, path)
    if place.is_dir():
        names = sorted(f"{child.name}/" if child.is_dir() else child.name for child in place.iterdir())
        return _page(path, names, offset, limit, room)[0]
    if suffix_of(place) in FORMATS:
        return await pictures.show_image(context, path)
    if suffix_of(uncompressed(place)) == ".pdf" and (page or await _is_scan(context, path)):
        return await pictures.show_page(context, path, page or 1)
    if is_document(place) and not is_web_page(place):
        return await _show_document(context, path, offset, limit, room)
    if is_web_page(place) and (context.is_reference if as_text is None else as_text):
        return f"{await _show_document(context, path, offset, limit, room - len(WITHOUT_MARKUP))}\n{WITHOUT_MARKUP}"
    return show_file(
        context.workspace, path, room, context.seen, offset=offset, limit=limit, is_plain=context.plain_results
    )


def show_file(
    workspace: Workspace,
    path: str,
    characters: int,
    seen: dict[Path, Seen] | None = None,
    *,
    offset: int = 1,
    limit: int = 0,
    is_plain: bool = False,
) -> str:
    """Return as much of a file as fits in about `characters`, as `read` shows it, and note in `seen` what that is.

    Raise ToolError if the file is missing, denied or not text.
    """
    version = workspace.version(path)
    text = workspace.read(path)
    notebook = None if is_plain else notebook_in(path, text)
    lines = lines_of(notebook.text if notebook else text)
    rows = lines if is_plain else [f"{number}\t{line}" for number, line in enumerate(lines, 1)]
    if notebook:
        characters -= len(USAGE)
        for number, output in notebook.outputs.items():
            rows[number - 1] += f"\n{output}"
    page, whole = _page(path, rows, offset, limit, characters)
    if seen is not None:
        place = workspace.locate(path)
        earlier = seen[place].lines if place in seen else frozenset()
        seen[place] = Seen(version, text, stripped(lines[whole]) | earlier)
    return f"{page}\n{USAGE}" if notebook else page


async def _is_scan(context: ToolContext, path: str) -> bool:
    return (await asyncio.to_thread(converted, context.workspace, path)).refusal == SCAN


async def _show_document(context: ToolContext, path: str, offset: int, limit: int, characters: int) -> str:
    """Return as much of a document's text as fits, with the label of each page, sheet, slide or section above it."""
    document = await asyncio.to_thread(converted, context.workspace, path)
    if document.refusal:
        raise ToolError(f"{path} cannot be read, since {document.refusal}.")
    masks = context.workspace.masks
    lines = lines_of(masks.masked(document.text()))
    rows = lines if context.plain_results else [f"{number}\t{line}" for number, line in enumerate(lines, 1)]
    for number in {offset, *(start for start, _ in document.labels)}:
        if (label := document.label_at(number)) and number <= len(rows):
            rows[number - 1] = f"[{label}]\n{rows[number - 1]}"
    return _page(path, rows, offset, limit, characters)[0]


def _page(path: str, rows: Sequence[str], offset: int, limit: int, characters: int) -> tuple[str, slice]:
    """Return as many rows as fit, from number `offset` on, and which of them are shown whole.

    A negative offset counts from the end.
    """
    if not rows:
        return f"{path} is empty.", slice(0)
    start = max(0, len(rows) + offset if offset < 0 else offset - 1)
    if start >= len(rows):
        raise ToolError(f"{path} has only {len(rows)} {'line' if len(rows) == 1 else 'lines'}.")
    wanted = rows[start : start + limit] if limit > 0 else rows[start:]
    end = start + fitting(wanted, characters)
    page = clip("\n".join(rows[start:end]), characters)
    if end < len(rows):
        page += f"\n[Lines {start + 1} to {end} of {len(rows)}. For more, read from line {end + 1}.]"
    return page, slice(start, end if len(rows[start]) <= characters else start)
