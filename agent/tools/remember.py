import asyncio
from typing import Annotated, Literal

from inhouse.agent.memory.scope import ScopeName
from inhouse.agent.permissions.effects import Effects
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.workspace.files import ToolError
from inhouse.models.profile import Extra


@tool(Effects(), extra=Extra.MEMORY_TOOLS, in_subagents=False)
async def remember(
    context: ToolContext,
    text: Annotated[str, "The note."],
    kind: Annotated[Literal["fact", "preference"], "What it is."] = "fact",
    scope: Annotated[ScopeName, "Where it holds."] = "project",
    files: Annotated[str, "Comma-separated paths it rests on."] = "",
    replaces: Annotated[str, "The id of a note it corrects."] = "",
) -> str:
    """Keep a short, lasting note for later runs, of what the files do not make plain."""
    assert context.memory
    places = {name: context.workspace.locate(name) for name in filter(None, map(str.strip, files.split(",")))}
    if missing := [name for name, place in places.items() if not place.is_file()]:
        raise ToolError(f"{missing[0]} is not a file.")
    added = await asyncio.to_thread(context.memory.propose, text, kind, scope, list(places.values()), replaces)
    return "Noted, for the user to approve." if added.how == "proposed" else f"Remembered as {added.note.id}."
