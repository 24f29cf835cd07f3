"""Where definitions start and end, told by their indentation alone, so that it works in any language."""

import re
from collections.abc import Sequence

DEFINITION = re.compile(r"(?:(?:export|default|async|pub) )*(?:def|class|function|func|fn) +(\w+)|([A-Z][A-Z0-9_]*) *=")


def definitions(lines: Sequence[str]) -> dict[str, slice]:
    """Return the functions, classes and constants at the top level."""
    heads = ((start, DEFINITION.match(line)) for start, line in enumerate(lines))
    return {head[1] or head[2]: _block(lines, start) for start, head in heads if head}


def definition_around(lines: Sequence[str], number: int) -> slice | None:
    """Return the innermost definition that holds the line `number`."""
    blocks = (_block(lines, start) for start in range(number, -1, -1) if DEFINITION.match(lines[start].lstrip()))
    return next((block for block in blocks if number < block.stop), None)


def _block(lines: Sequence[str], start: int) -> slice:
    outer = depth(lines[start])
    stop = start + 1
    for number in range(stop, len(lines)):
        if text := lines[number].strip():
            if depth(lines[number]) < outer or (depth(lines[number]) == outer and text[0] not in ")]{}"):
                break
            stop = number + 1
    return slice(start, stop)


def depth(line: str) -> int:
    return len(line) - len(line.lstrip())
