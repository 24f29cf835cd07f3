"""What edit and write share."""

import contextlib
from collections.abc import Callable

from inhouse.agent.text.lines import lines_of
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.editing import elision
from inhouse.agent.tools.editing.seen import Seen, stripped
from inhouse.agent.tools.editing.syntax import new_error
from inhouse.agent.workspace.files import ToolError


def change(context: ToolContext, path: str, before: str | None, changed: Callable[[], str]) -> str:
    """Write the changed text, unless it has a placeholder or the file is stale. Return a warning, if one is due."""
    place = context.workspace.locate(path, writing=True)
    seen = context.seen.get(place)
    if before is not None and seen and seen.version != hash(before):
        raise ToolError(f"{path} has changed since you read it. Read it again first.")
    after = changed()
    if before and (complaint := elision.complaint(before, after)):
        raise ToolError(complaint)
    context.workspace.write(path, after)
    with contextlib.suppress(ToolError):  # It may have become binary or huge.
        now = context.workspace.read(path)
        written = stripped(lines_of(now)) - stripped(lines_of(before or ""))
        context.seen[place] = Seen(hash(now), written | seen.lines if seen else written)
    error = new_error(path, before, after)
    return f" It now has an error: {error}" if error else ""
