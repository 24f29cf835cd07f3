import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Annotated

from inhouse.agent.permissions.effects import WRITES_PATH
from inhouse.agent.text.lines import BOM, ENDING, lines_of, usual_ending, with_line_endings_of
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.editing import slips
from inhouse.agent.tools.editing.changing import change, create, place_to_change
from inhouse.agent.tools.editing.matching import NoMatch, Replacement, replacements
from inhouse.agent.tools.editing.notebook import Notebook, notebook_in
from inhouse.agent.tools.paths import require_existing
from inhouse.agent.workspace.files import ToolError

CORRECTED = " As written, new was not valid Python, so its escapes or indentation were corrected."


@tool(WRITES_PATH, unlisted=("after_line", "expected_count"))
async def edit(
    context: ToolContext,
    path: Annotated[str, "The file."],
    old: Annotated[str, "The lines to replace, as they are in the file, without line numbers."],
    new: Annotated[str, "The lines to put in their place. To add lines, include those of old."],
    replace_all: Annotated[bool, "Replace it in every place."] = False,
    after_line: Annotated[int | None, "With an empty old, the line after which new goes."] = None,
    expected_count: Annotated[int, "In how many places old must be. All of them are replaced."] = 0,
) -> str:
    """Replace text in a file."""
    if not place_to_change(context, path).exists() and not old:
        return create(context, path, new)
    await require_existing(context, path)
    before = context.workspace.read(path)
    apply = functools.partial(edited, replace_all=replace_all, after_line=after_line, expected_count=expected_count)
    notes = []

    def alternatives() -> Iterator[str]:
        for reading in slips.other_readings(before, old, new):
            with contextlib.suppress(ToolError):
                yield apply(before, old, reading)

    def changed() -> str:
        if notebook := notebook_in(path, before):
            return _edited_notebook(notebook, lambda text: apply(text, old, new))
        as_written = apply(before, old, new)
        after = slips.first_valid(path, before, as_written, alternatives())
        if replace_all and (places := before.count(old)) > 1 and old:
            notes.append(f" Replaced in {places} places.")
        if after != as_written:
            notes.append(CORRECTED)
        return after

    change(context, path, before, changed)
    return f"Edited {path}.{''.join(notes)}"


def edited(
    before: str, old: str, new: str, replace_all: bool = False, after_line: int | None = None, expected_count: int = 0
) -> str:
    """Return `before` with the change made, and every other character kept."""
    ending = usual_ending(before)
    if ending == "\r":
        after = edited(before.replace("\r", "\n"), old, new, replace_all, after_line, expected_count)
        return after.replace("\n", "\r")
    text = before.removeprefix(BOM)
    old, new = (part.removeprefix(BOM).replace("\r\n", "\n") for part in (old, new))
    if old and after_line is not None:
        raise ToolError("Give either the text to replace or a line to insert after, not both.")
    if old:
        found = replacements(text, old, new, everywhere=replace_all or expected_count > 1)
    else:
        found = [_insertion(text, new, after_line)]
    if expected_count not in (0, len(found)):
        raise ToolError(f"Expected {expected_count} places with old, but found {len(found)}. Nothing was changed.")
    pieces = []
    done = 0
    for each in found:
        pieces += [text[done : each.start], with_line_endings_of(text[each.start : each.end], each.text, ending)]
        done = each.end
    after = "".join(pieces) + text[done:]
    if after == text or old == new:
        raise ToolError("No change: old and new are the same.")
    return BOM + after if before.startswith(BOM) else after


def _insertion(text: str, new: str, after_line: int | None) -> Replacement:
    """Put `new` in as whole lines, after a line or else at the end."""
    place = len(text)
    if after_line is not None:
        count = len(lines_of(text))
        if not 0 <= after_line <= count:
            raise ToolError(f"The line to insert after must be from 0 to {count}.")
        place = [0, *(ending.end() for ending in ENDING.finditer(text)), len(text)][after_line]
    lines = new.removesuffix("\n") + "\n" if new else ""
    if lines and place and text[place - 1] != "\n":
        lines = "\n" + lines
    return Replacement(place, place, lines)


def _edited_notebook(notebook: Notebook, apply: Callable[[str], str]) -> str:
    """Edit a notebook's cells, or else its JSON, which a search or a command may have shown."""
    try:
        return notebook.with_text(apply(notebook.text))
    except NoMatch:
        with contextlib.suppress(NoMatch):
            after = apply(notebook.stored)
            if notebook_in(".ipynb", after):
                return after
        raise
