"""What edit and write share."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from inhouse.agent.documents.conversion import is_binary_document
from inhouse.agent.text.lines import lines_of
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.editing import elision
from inhouse.agent.tools.editing.notebook import notebook_in
from inhouse.agent.tools.editing.seen import Seen, stripped, versions_made_from
from inhouse.agent.tools.paths import refuse_twin
from inhouse.agent.workspace.files import ToolError


def place_to_change(context: ToolContext, path: str) -> Path:
    """Return where a file that may be written is. Raise ToolError for a document, which text would wreck."""
    place = context.workspace.locate(path, writing=True)
    if is_binary_document(place):
        raise ToolError(f"{path} is a document, and cannot be written as text. Use a program for its format in bash.")
    return place


def create(context: ToolContext, path: str, content: str) -> str:
    """Write a new file, and return what to tell the model."""
    refuse_twin(context.workspace, path)
    change(context, path, None, lambda: content)
    return f"Created {path}."


def change(context: ToolContext, path: str, before: str | None, changed: Callable[[], str]) -> None:
    """Write the changed text, unless it has a placeholder or the file is stale."""
    place = context.workspace.locate(path, writing=True)
    if before is not None:
        _require_current(context, path, before)
    after = changed()
    if before and (complaint := elision.complaint(as_read(path, before), as_read(path, after))):
        raise ToolError(complaint)
    context.workspace.write(path, after)
    with contextlib.suppress(ToolError):  # It may have become binary or huge.
        now = context.workspace.read(path)
        known = context.seen[place].lines if place in context.seen else frozenset()
        written = _lines(path, now) - _lines(path, before or "")
        context.seen[place] = Seen(context.workspace.version(path), now, known | written)


def as_read(path: str, text: str) -> str:
    """Return a file's text as the model reads it, which for a notebook is its cells."""
    notebook = notebook_in(path, text)
    return notebook.text if notebook else text


def _require_current(context: ToolContext, path: str, text: str) -> None:
    """Raise ToolError if someone else has changed the file since the model saw it. Its own changes count as seen."""
    workspace = context.workspace
    place = workspace.locate(path)
    seen = context.seen.get(place)
    version = workspace.version(path)
    if not seen or seen.version == version:
        return
    if version not in versions_made_from(seen.version, workspace.name_of(place), context.own_steps()):
        raise ToolError(f"{path} has changed since you read it. Read it again first.")
    has_seen_all = _lines(path, seen.text) <= seen.lines
    context.seen[place] = Seen(version, text, _lines(path, text) if has_seen_all else seen.lines)


def _lines(path: str, text: str) -> frozenset[str]:
    return stripped(lines_of(as_read(path, text)))
