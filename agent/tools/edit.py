import difflib
import re

from inhouse.agent.text.lines import BOM, lines_of, usual_ending, with_line_endings_of
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.editing.changing import change
from inhouse.agent.tools.editing.indentation import INDENT, reindented
from inhouse.agent.workspace.files import ToolError

COMPARED_LINES = 20_000


class NoMatch(ToolError):
    pass


class SeveralMatches(ToolError):
    pass


async def edit(bench: ToolContext, path: str, old: str, new: str) -> str:
    """Replace the one place in a file that has the text old with new. An empty old adds new at the end."""
    bench.workspace.locate(path, writing=True)
    before = bench.workspace.read(path)
    return f"Edited {path}.{change(bench, path, before, lambda: edited(before, old, new))}"


def edited(before: str, old: str, new: str) -> str:
    """`before` with the change made, and every other character kept."""
    if usual_ending(before) == "\r":
        return edited(before.replace("\r", "\n"), old, new).replace("\n", "\r")
    text = before.removeprefix(BOM)
    old, new = (part.removeprefix(BOM).replace("\r\n", "\n") for part in (old, new))
    if old:
        start, end, new = _place(text, old, new)
    else:
        start = end = len(text)
        new = new and "\n" * (text[-1:] not in ("", "\n")) + new.removesuffix("\n") + "\n"
    after = text[:start] + with_line_endings_of(text[start:end], new, usual_ending(text)) + text[end:]
    if after == text or old == new:
        raise ToolError("No change: old and new are the same.")
    return BOM * before.startswith(BOM) + after


def _place(text: str, old: str, new: str) -> tuple[int, int, str]:
    """Where `old` stands: exactly, or else with other blanks, in which case `new` takes on the file's indentation."""
    if found := _only(r"\r?\n".join(map(re.escape, old.split("\n"))), text):
        skipped = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        quoted = INDENT.match(old)
        if skipped.isspace() and quoted and quoted[0] and quoted[0] in INDENT.findall(new)[1:]:
            raise _misindented(skipped + found[0])  # A line that was meant to follow the first would leave its block.
        return found.start(), found.end(), new
    old_lines = old.strip("\n").split("\n")
    loose = r"[ \t]*\r?\n".join(r"[ \t]*+" + r"[ \t]+".join(map(re.escape, line.split())) for line in old_lines)
    if not old.strip() or not (found := _only(rf"(?m)^{loose}(?=[ \t]*\r?$)", text)):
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
    search = re.compile(pattern).search
    first = search(text)
    if first and (second := search(text, first.start() + 1 + first[0].startswith("\r"))):
        one, other = (text.count("\n", 0, match.start()) + 1 for match in (first, second))
        raise SeveralMatches(f"old is in the file more than once (lines {one} and {other}). Include more lines.")
    return first
