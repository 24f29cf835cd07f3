"""What `read` shows as a picture: an image's file, a stored image, and a PDF's page."""

import asyncio
from pathlib import Path

from inhouse.agent.documents.conversion import drawn_page
from inhouse.agent.documents.formats import Unreadable
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import ToolResult
from inhouse.agent.tools.image_store import described
from inhouse.agent.workspace.disk import read_file
from inhouse.agent.workspace.files import ToolError
from inhouse.serving.images import MAX_BYTES


async def show_image(context: ToolContext, path: str) -> ToolResult:
    image = await context.image(read_file(_regular_file(context, path), MAX_BYTES + 1), path)
    return ToolResult(described(image), images=(image,))


def show_stored(context: ToolContext, name: str) -> ToolResult:
    """Show an image again that has been dropped from the context."""
    found = context.images.named(name) if context.images else None
    if not found:
        raise ToolError(f"There is no {name}.")
    return ToolResult(described(found[0]), images=(found[0],))


async def show_page(context: ToolContext, path: str, number: int) -> ToolResult:
    """Show a PDF's page, unless its text has a secret, which no mask would cover in a picture."""
    try:
        page = await asyncio.to_thread(drawn_page, _regular_file(context, path), number)
    except Unreadable as error:
        raise ToolError(f"{path} cannot be read, since {error}.") from error
    if context.workspace.masks.masked(page.text) != page.text:
        raise ToolError(f"Page {number} of {path} has a secret, so it is shown only as text. Leave out page.")
    advice = "For its text, leave out page." if page.text else "It has no text. For another, set page."
    image = await context.image(page.png)
    return ToolResult(f"[Page {number} of {page.pages}, as a picture. {advice}]", images=(image,))


def _regular_file(context: ToolContext, path: str) -> Path:
    file = context.workspace.locate(path)
    if not file.is_file():
        raise ToolError(f"{path} is not a regular file.")
    return file
