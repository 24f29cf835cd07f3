from typing import Annotated

from inhouse.agent.permissions.effects import READS_PATH
from inhouse.agent.text.clipping import fitting
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.paths import require_existing
from inhouse.agent.tools.searching import file_globs, ripgrep
from inhouse.models.profile import Extra


@tool(READS_PATH, extra=Extra.GLOB, parallel_group="reads")
async def glob(
    context: ToolContext,
    pattern: Annotated[str, "Such as src/**/*.ts, or *.py at any depth."],
    path: Annotated[str, "A folder to keep to."] = ".",
) -> str:
    """List files by name."""
    await require_existing(context, path)

    async def listed(*options: str) -> list[str]:
        arguments = [*options, *ripgrep.path_arguments(context, path)]
        names = await ripgrep.source_files(context.sandbox, *arguments, outside=context.is_reference)
        found = file_globs.matching(context, names, pattern or "*", path)
        return ripgrep.in_order([name for name in found if context.may_read(name, "glob")])

    notes = []
    names = await listed()
    if not names:
        names = await listed("--no-ignore")
        notes.append("[git ignores these.]")
    if not names and path == "." and pattern.startswith(("/", "~/")):
        return "No file in the workspace matches. To look in another folder, give that as the path."
    if not names:
        return "No file matches."
    shown = names[: fitting(names, context.result_characters)]
    if len(shown) < len(names):
        notes.append(f"[{len(names) - len(shown)} more. Narrow the pattern or the path.]")
    return "\n".join([*shown, *notes])
