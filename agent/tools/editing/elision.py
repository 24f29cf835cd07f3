"""Telling when a model has written a placeholder, such as "the rest stays the same", instead of a file's lines.

This goes by the shape of the change, so that it holds in any language: lines vanish, and where they stood is a new
comment or an ellipsis, but little or no new code. A deletion that leaves no such line behind is never objected to.
"""

import re
from collections import Counter
from collections.abc import Sequence

from inhouse.agent.text.alignment import hunks
from inhouse.agent.text.lines import lines_of

COMMENT_START = re.compile(
    r"""\#+(?![!\[]|include|define|if|el|endif|pragma|import) | //+ | \{*/\*+ | <!-- | --(?![\w-]) | ;+ | %+ | \(\*
    | \{[-\#] | \{\{! | <%?\# | <%-- | @\* | \*> | \"\"\" | ''' | (?:[!'"]|\.\.|::|(?i:rem))\s""",
    re.VERBOSE,
)
BLOCK_COMMENT = re.compile(r"^[ \t]*(?:/\*|<!--)((?:(?!\*/|-->).){0,2000})(?:\*/|-->)[ \t]*$", re.MULTILINE | re.DOTALL)
ASIDE = re.compile(r"""[*_"]*[\[(<{（【]{1,3}(?=.*(?:\w \w|[^\x00-\x7f]))[\w\s.,:'…-]+[\])>}）】]+[*_",]*""")  # noqa: RUF001
"""A line of words in brackets, which is how prose and data without comments leave something out."""
INLINE_COMMENT = re.compile(r"(?:pass|.*[{>]) *(?:#|//|/\*|<!--).*")
"""A comment that is all the body there is, as in `function total() { /* as before */ }`."""
ELLIPSIS = re.compile(r"""(?:^|(?<!,)\s|[{>])"?(?:\.{3,}|…+|⋯+|⋮)(?=$|[\s})\];,<"]|(?<!\.)\w)""")
USUAL_WORDS = re.compile(r"(?i)\b(?:unchanged|as before|(?:stays?|remains?) the same|existing code|for brevity)\b")
FEW_LINES = 3
"""The loss of fewer lines than this is an ordinary change."""
MANY_LINES = 10
LONGEST_REMARK = 400
"""A longer line is data, however it starts."""


def complaint(before: str, after: str) -> str:
    """Say why `after` must not replace `before`, or give an empty string if it has no placeholder."""
    old = _significant(before)
    new = _significant(after)
    vanished = Counter(map(_uncommented, old)) - Counter(map(_uncommented, new))  # Not moved, nor commented out.
    invented = Counter(new) - Counter(old)
    placeholder = ""
    total = 0
    for removed, added in hunks(old, new):
        lost = sum(1 for number in removed if old[number] in vanished and not COMMENT_START.match(old[number]))
        written = [new[number] for number in added if new[number] in invented]
        if lost and (found := _placeholder(written, lost, is_most=lost >= MANY_LINES and 2 * lost > len(old))):
            placeholder = placeholder or found
            total += lost
    if total < FEW_LINES:
        return ""
    return (
        f"That would drop {total:,} lines and leave `{placeholder[:80]}` in their place. "
        "Use edit on just the lines that change, or, to really delete them, leave that line out."
    )


def _placeholder(written: Sequence[str], lost: int, *, is_most: bool) -> str:
    """Find the one among the `written` lines that stands for the `lost` ones, which may be most of the file."""
    code = [number for number, line in enumerate(written) if not _is_remark(line)]
    has_shrunk = lost >= len(written) and lost > 2 * len(code)
    for number, line in enumerate(written):
        if not _is_remark(line):
            continue
        if ELLIPSIS.match(_uncommented(line)) and COMMENT_START.match(line):
            return line
        introduces_code = bool(code) and number < code[-1]
        is_telling = ELLIPSIS.search(line) or USUAL_WORDS.search(line) or (is_most and lost > 5 * len(written))
        if has_shrunk and (is_telling or not introduces_code):
            return line
    return ""


def _significant(text: str) -> list[str]:
    """Give the lines without their indentation, and without those that are blank or only punctuation."""
    lines = BLOCK_COMMENT.sub(_as_line_comments, "\n".join(lines_of(text))).split("\n")
    return [line.strip() for line in lines if re.search(r"\w", line) or ELLIPSIS.search(line)]


def _as_line_comments(block: re.Match[str]) -> str:
    """Mark each line of a comment that has several, so that none passes for code."""
    if "\n" not in block[0]:
        return block[0]
    return "\n".join(f"// {line.strip().removeprefix('* ')}" for line in block[1].split("\n"))


def _is_remark(line: str) -> bool:
    return len(line) <= LONGEST_REMARK and bool(
        COMMENT_START.match(line) or ASIDE.fullmatch(line) or INLINE_COMMENT.fullmatch(line) or ELLIPSIS.search(line)
    )


def _uncommented(line: str) -> str:
    start = COMMENT_START.match(line)
    return line[start.end() :].lstrip() if start else line
