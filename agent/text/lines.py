"""Splitting text into plain lines for the model, while a file keeps its byte order mark and line endings."""

import re

from inhouse.agent.text.alignment import hunks

BOM = "\ufeff"
ENDING = re.compile(r"\r?\n")


def plain_text(text: str) -> str:
    """Return the text stripped, with Unix line endings, and without NULs or bytes that could not be decoded."""
    text = text.encode(errors="replace").decode()
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").strip()


def lines_of(text: str) -> list[str]:
    """Split a file's text into lines, without their endings or a byte order mark."""
    text = text.removeprefix(BOM)
    lines = text.split("\r") if usual_ending(text) == "\r" else ENDING.split(text)
    return lines if lines[-1] else lines[:-1]


def usual_ending(text: str) -> str:
    """Return the ending that most lines have, or an empty string if no line has one."""
    if "\n" not in text:
        return "\r" if "\r" in text else ""
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def with_line_endings_of(original: str, text: str, usual: str) -> str:
    """Give each line of `text` the ending of the line that it keeps or replaces, and each added line the usual one."""
    if not usual:
        return text
    old_endings = ENDING.findall(original)
    if set(old_endings) <= {usual}:
        return ENDING.sub(usual, text)
    old_lines = ENDING.split(original)
    new_lines = ENDING.split(text)
    old_endings.append(usual)  # The text after the last ending may get one.
    endings: list[str] = []
    done = 0
    for removed, added in hunks(old_lines, new_lines):
        replaced = old_endings[removed.start : removed.stop][: len(added)]
        endings += old_endings[done : removed.start] + replaced + [usual] * (len(added) - len(replaced))
        done = removed.stop
    endings += old_endings[done:]
    endings[-1] = ""
    return "".join(line + ending for line, ending in zip(new_lines, endings, strict=True))
