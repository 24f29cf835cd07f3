"""Giving an edit's new lines the file's indentation, when the model has quoted the old ones with another."""

import itertools
import re
from collections.abc import Sequence

INDENT = re.compile(r"^[ \t]*(?=\S)", re.MULTILINE)


def reindented(new: str, old: str, found: str, file: str) -> str | None:
    """Indent `new` as `found` is, which is the text in `file` that the model quoted as `old`.

    Gives None if any line could belong to more than one block.
    """
    quoted, real, wanted = (INDENT.findall(text) for text in (old, found, new))
    if quoted[1:] == real[1:] and (quoted[1:] or quoted == real):
        indents = _with_first_corrected(wanted, quoted[0], real[0])
    else:
        indents = _translated(wanted, quoted, real, unit=min(filter(None, INDENT.findall(file)), key=len, default=""))
    if indents is None:
        return None
    remaining = iter(indents)
    return INDENT.sub(lambda _: next(remaining), new)


def _with_first_corrected(wanted: Sequence[str], quoted: str, real: str) -> Sequence[str] | None:
    """Handle a quotation in which at most the first line is off, as when it starts at that line's first word."""
    if quoted == real or not wanted:
        return wanted
    if wanted[0] not in (quoted, real) or quoted in wanted[1:]:
        return None
    return [real, *wanted[1:]]


def _translated(wanted: Sequence[str], quoted: Sequence[str], real: Sequence[str], unit: str) -> list[str] | None:
    """Map each of the model's levels to one of the file's. `unit` is one level of the file's indentation."""
    pairs = sorted(set(zip(quoted, real, strict=True)), key=lambda pair: _width(pair[0]))
    for outer, inner in itertools.pairwise(pairs):
        if _width(outer[0]) == _width(inner[0]) or _width(outer[1]) >= _width(inner[1]):
            return None  # The model has the lines nested otherwise than the file has.
    levels = dict(pairs)
    deepest, deepest_real = pairs[-1]
    for depth, indent in enumerate(sorted(set(wanted) - levels.keys(), key=_width), 1):
        if not indent.startswith(deepest):
            return None
        if list(quoted) == [""] and indent.startswith(deepest_real):
            return None  # It may be relative to the one quoted line, or already be the file's own.
        extra = indent.removeprefix(deepest)
        is_alike = not unit or set(extra) == set(unit)
        levels[indent] = deepest_real + (extra if is_alike else unit * depth)
    return [levels[indent] for indent in wanted]


def _width(indent: str) -> int:
    return len(indent.expandtabs())
