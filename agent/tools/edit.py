import difflib
import re

from inhouse.agent.permissions.effects import WRITES_PATH
from inhouse.agent.text.lines import BOM, lines_of, usual_ending, with_line_endings_of
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import tool
from inhouse.agent.tools.editing.changing import change
from inhouse.agent.tools.editing.indentation import INDENT, reindented
from inhouse.agent.workspace.files import ToolError

COMPARED_LINES = 20_000


class NoMatch(ToolError):
    pass


class SeveralMatches(ToolError):
    pass


@tool(WRITES_PATH)
async def edit(context: ToolContext, path: str, old: str, new: str) -> str:
    """Replace the one place in a file that has the text old with new. An empty old adds new at the end."""
    context.workspace.locate(path, writing=True)
    before = context.workspace.read(path)
    return f"Edited {path}.{change(context, path, before, lambda: edited(before, old, new))}"


def edited(before: str, old: str, new: str) -> str:
    """Return `before` with the change made, and every other character kept."""
    if usual_ending(before) == "\r":
        return edited(before.replace("\r", "\n"), old, new).replace("\n", "\r")
    text = before.removeprefix(BOM)
    old, new = (part.removeprefix(BOM).replace("\r\n", "\n") for part in (old, new))
    if old:
        start, end, new = _place(text, old, new)
    else:
        start = end = len(text)
        new = _as_last_lines(text, new)
    after = text[:start] + with_line_endings_of(text[start:end], new, usual_ending(text)) + text[end:]
    if after == text or old == new:
        raise ToolError("No change: old and new are the same.")
    return BOM + after if before.startswith(BOM) else after


def _as_last_lines(text: str, new: str) -> str:
    """Return `new` with the line breaks that it needs in order to follow `text` as whole lines."""
    if not new:
        return ""
    lines = new.removesuffix("\n") + "\n"
    if text and not text.endswith("\n"):
        return "\n" + lines
    return lines


def _place(text: str, old: str, new: str) -> tuple[int, int, str]:
    """Return where `old` starts and ends, and the text to put there.

    Without an exact match, other whitespace will do, and `new` then takes on the file's indentation.
    """
    if found := _only(r"\r?\n".join(map(re.escape, old.split("\n"))), text):
        skipped = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        quoted = INDENT.match(old)
        if skipped.isspace() and quoted and quoted[0] and quoted[0] in INDENT.findall(new)[1:]:
            raise _misindented(skipped + found[0])  # A line that was meant to follow the first would leave its block.
        return found.start(), found.end(), new
    old_lines = old.strip("\n").split("\n")
    loose = r"[ \t]*\r?\n".join(r"[ \t]*+" + r"[ \t]+".join(map(re.escape, line.split())) for line in old_lines)
    found = _only(rf"(?m)^{loose}(?=[ \t]*\r?$)", text) if old.strip() else None
    if not found:
        lines = lines_of(text)[:COMPARED_LINES]
        near = difflib.get_close_matches(old_lines[0][:200], [line[:200] for line in lines], n=3, cutoff=0.5)
        raise NoMatch("old is not in the file." + ("\nThe nearest lines are:\n" + "\n".join(near) if near else ""))
    if not new and old.endswith("\n"):  # Whole lines go, and leave no blank one.
        return found.start(), text.find("\n", found.end()) + 1 or len(text), ""
    indented = reindented(new.strip("\n"), old, found[0], text)
    if indented is None:
        raise _misindented(found[0])
    return found.start(), found.end(), indented


def _misindented(found: str) -> NoMatch:
    real = "\n".join(lines_of(found))
    return NoMatch(f"old is indented otherwise than the file. Give old and new the file's indentation:\n{real}")


def _only(pattern: str, text: str) -> re.Match[str] | None:
    """Return the one match, if there is any. Raise SeveralMatches if there are more."""
    search = re.compile(pattern).search
    first = search(text)
    if not first:
        return None
    step = 2 if first[0].startswith("\r") else 1  # The LF of a CRLF does not start a second match.
    if second := search(text, first.start() + step):
        one, other = (text.count("\n", 0, match.start()) + 1 for match in (first, second))
        raise SeveralMatches(f"old is in the file more than once (lines {one} and {other}). Include more lines.")
    return first
