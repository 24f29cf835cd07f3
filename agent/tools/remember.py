import asyncio
from typing import Literal

from inhouse.agent.memory.scope import ScopeName
from inhouse.agent.permissions.effects import Effects
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.workspace.files import ToolError
from inhouse.models.profile import Extra


@tool(Effects(), extra=Extra.MEMORY_TOOLS, in_subagents=False)
async def remember(
    context: ToolContext,
    text: str,
    kind: Literal["fact", "preference"] = "fact",
    scope: ScopeName = "project",
    files: str = "",
    replaces: str = "",
) -> str:
    """Keep one short note for later runs, of something lasting that the files do not make plain.
    `files` are the comma-separated paths that it rests on. `replaces` is the id of a note that it corrects."""
    assert context.memory
    places = {name: context.workspace.locate(name) for name in filter(None, map(str.strip, files.split(",")))}
    if missing := [name for name, place in places.items() if not place.is_file()]:
        raise ToolError(f"{missing[0]} is not a file.")
    added = await asyncio.to_thread(context.memory.propose, text, kind, scope, list(places.values()), replaces)
    return "Noted, for the user to approve." if added.how == "proposed" else f"Remembered as {added.note.id}."
