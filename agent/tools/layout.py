"""The model sees and writes plain lines. A file keeps its own byte order mark and line endings."""

import re

BOM = "\ufeff"


def lines_of(text: str) -> list[str]:
    lines = re.split(r"\r?\n", text.removeprefix(BOM))
    return lines if lines[-1] else lines[:-1]


def with_line_endings_of(original: str, text: str) -> str:
    if "\n" not in original:
        return text
    return re.sub(r"\r?\n", "\r\n" if 2 * original.count("\r\n") > original.count("\n") else "\n", text)
