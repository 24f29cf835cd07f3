"""Finding the place that an edit means. The exact text comes first, and then each slip that models make in quoting."""

import difflib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from inhouse.agent.text.lines import lines_of
from inhouse.agent.tools.editing import typography
from inhouse.agent.tools.editing.indentation import INDENT, reindented
from inhouse.agent.tools.editing.slips import LINE_NUMBER, unescaped, without_line_numbers
from inhouse.agent.workspace.files import ToolError

COMPARED_LINES = 20_000
COMPARED_CHARACTERS = 200
ANCHORS = 4
"""By how many of its longest lines a text that was not found is looked for."""
SHOWN_LINES = 20
SHOWN_PLACES = 5
TO_APPEND = "To add to its end, leave old empty."


class NoMatch(ToolError):
    pass


class SeveralMatches(ToolError):
    pass


@dataclass(frozen=True)
class Replacement:
    start: int
    end: int
    text: str


def replacements(text: str, old: str, new: str, *, everywhere: bool = False) -> list[Replacement]:
    """Return where `old` is, and what to put there. Unless `everywhere` is set, it must be in one place."""
    for quoted, wanted in _readings(text, old, new):
        if found := _places(text, quoted, wanted, re.escape, everywhere):
            return found
        if (text + quoted).isascii() or not typography.plain(quoted).strip():
            continue
        if found := _places(text, quoted, wanted, typography.pattern_for, everywhere):
            return [
                replace(each, text=typography.with_typography_of(text[each.start : each.end], quoted, each.text))
                for each in found
            ]
    has_new = len(new.strip()) > 10 and new not in old and new in text
    raise NoMatch(f"old is not in the file{', but new is' if has_new else ''}.{_nearest(text, old)}")


def _readings(text: str, old: str, new: str) -> Iterator[tuple[str, str]]:
    """Yield the edit as it was written, and then as it may have been meant."""
    yield old, new
    if _has_line_numbers(old, text):
        yield without_line_numbers(old), without_line_numbers(new)
    if unescaped(old) != old:
        yield unescaped(old), new if "\n" in new and "\n" not in old else unescaped(new)


def _has_line_numbers(old: str, text: str) -> bool:
    """Say whether each line of `old`, unless it is the first, has a number that is no part of the file."""
    bare = without_line_numbers(old)
    lines = [line for line in old.split("\n") if line.strip()]
    if bare == old or not bare.strip() or not all(map(LINE_NUMBER.match, lines[1:])):
        return False
    first = bare.strip().partition("\n")[0]
    return not any(LINE_NUMBER.match(line) for line in lines_of(text) if first in line)


def _places(text: str, old: str, new: str, escape: Callable[[str], str], everywhere: bool) -> list[Replacement]:
    """Find `old` as it is, or else as whole lines with other whitespace. `escape` makes a pattern of a text."""
    if found := _matches(r"\r?\n".join(map(escape, old.split("\n"))), text, everywhere):
        return [_in_place_of(match, old, new) for match in found]
    if not old.strip():
        return []
    lines = old.strip("\n").split("\n")
    loose = r"[ \t]*\r?\n".join(r"[ \t]*+" + r"[^\S\r\n]+".join(map(escape, line.split())) for line in lines)
    found = _matches(rf"(?m)^{loose}(?=[ \t]*\r?$)", text, everywhere)
    return [_with_indentation_of(match, old, new) for match in found]


def _in_place_of(found: re.Match[str], old: str, new: str) -> Replacement:
    quoted = INDENT.match(old)
    if quoted and quoted[0] and quoted[0] in INDENT.findall(new)[1:]:
        skipped = found.string[found.string.rfind("\n", 0, found.start()) + 1 : found.start()]
        if skipped.isspace():  # A line that was meant to follow the first would leave its block.
            raise _misindented(skipped + found[0])
    return Replacement(found.start(), found.end(), new)


def _with_indentation_of(found: re.Match[str], old: str, new: str) -> Replacement:
    text = found.string
    if not new and old.endswith("\n"):  # Whole lines go, and leave no blank one.
        return Replacement(found.start(), text.find("\n", found.end()) + 1 or len(text), "")
    indented = reindented(new.strip("\n"), old, found[0], text)
    if indented is None:
        raise _misindented(found[0])
    return Replacement(found.start(), found.end(), indented)


def _misindented(found: str) -> NoMatch:
    real = "\n".join(lines_of(found))
    return NoMatch(f"old is indented otherwise than the file. Give old and new the file's indentation:\n{real}")


def _matches(pattern: str, text: str, everywhere: bool) -> list[re.Match[str]]:
    """Return the matches. Raise SeveralMatches if there is a second one, unless `everywhere` is set."""
    compiled = re.compile(pattern)
    if everywhere:
        return list(compiled.finditer(text))
    first = compiled.search(text)
    if not first:
        return []
    step = 2 if first[0].startswith("\r") else 1  # The LF of a CRLF does not start a second match.
    if second := compiled.search(text, first.start() + step):
        raise _several([first, *itertools.islice(compiled.finditer(text, second.start()), SHOWN_PLACES - 1)])
    return [first]


def _several(matches: Sequence[re.Match[str]]) -> SeveralMatches:
    """Return the error that shows the lines where the matches begin."""
    text = matches[0].string
    lines = text.split("\n")
    numbers = dict.fromkeys(text.count("\n", 0, match.start()) + 1 for match in matches)
    shown = "".join(f"\n{number}\t{lines[number - 1][:COMPARED_CHARACTERS].rstrip()}" for number in numbers)
    return SeveralMatches(
        f"old is in the file more than once:{shown}\n"
        "Give whole lines of the place that you mean. Set replace_all only if every place is to change."
    )


def _nearest(text: str, old: str) -> str:
    """Return the run of the file's lines that is most like `old`, or else a short file whole, or else what to do."""
    lines = lines_of(text)[:COMPARED_LINES]
    bare = [line.strip()[:COMPARED_CHARACTERS] for line in lines]
    quoted_lines = (old if "\n" in old else unescaped(old)).strip("\n").split("\n")[:SHOWN_LINES]
    quoted = [line.strip()[:COMPARED_CHARACTERS] for line in quoted_lines]
    starts = set[int]()
    for anchor in sorted(dict.fromkeys(filter(None, quoted)), key=len, reverse=True)[:ANCHORS]:
        near = difflib.get_close_matches(anchor, dict.fromkeys(bare), n=3, cutoff=0.5)
        numbers = [number for number, line in enumerate(bare) if line in near][:SHOWN_LINES]
        starts.update(max(0, number - quoted.index(anchor)) for number in numbers)
    if not starts:
        if len(lines) > SHOWN_LINES:
            return f" {TO_APPEND} Otherwise read the file, and copy its lines."
        return f" {TO_APPEND} The whole file is:\n{_shown(lines)}"

    def likeness(start: int) -> float:
        pairs = zip(quoted, bare[start : start + len(quoted)], strict=False)
        return sum(difflib.SequenceMatcher(None, one, other).ratio() * len(one) for one, other in pairs)

    best = max(sorted(starts), key=likeness)
    return f" From line {best + 1}, the nearest lines are:\n{_shown(lines[best : best + len(quoted)])}"


def _shown(lines: Sequence[str]) -> str:
    return "\n".join(line[: 2 * COMPARED_CHARACTERS] for line in lines)
