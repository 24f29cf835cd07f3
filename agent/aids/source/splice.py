"""Fitting code that a model wrote into the file that it came from. Small models give part of a file as often as all."""

import re
import textwrap
from collections.abc import Collection, Iterable, Sequence

from inhouse.agent.aids.harm import loses_most
from inhouse.agent.code.outline import definitions

IMPORT = re.compile(r"import .*[^({]|from \S+ import [^(]+")

Lines = Sequence[str]


def flush_left(lines: Lines) -> list[str]:
    indent = _indent(lines)
    return [line.removeprefix(indent) for line in lines]


def spliced(file: Lines, shown: slice, written: Lines, task: str = "") -> list[str] | None:
    """Return `file` with the definitions and imports in `written`, or else with that in the place of `shown`.

    Going by definitions keeps what the model left out, and drops the examples of use that it replacements to add.
    Return None if `written` is no version of what was shown.
    """
    part = flush_left(file[shown])
    written = flush_left(written)
    unseen = definitions(file).keys() - definitions(part).keys()
    is_python = any(line.startswith(("def ", "class ")) for line in part)
    gap = ["", ""] if is_python else [""]
    unasked = _unasked(part, written, task)
    merged = _merged(part, written, unseen | unasked, gap)
    imports = [line for line in written if IMPORT.fullmatch(line) and line not in file]
    if merged == part and unasked - unseen:
        return None  # All of its work would be dropped.
    if merged == part and not imports:
        if loses_most("\n".join(part), "\n".join(written)) or definitions(part).keys() - definitions(written).keys():
            return None
        merged = written
    merged = [_corrected(line, part, written, imports) for line in merged]
    imports = [line for line in imports if line not in merged]
    kept = dict(zip(part, file[shown], strict=True))
    indented = [kept.get(line, textwrap.indent(line, _indent(file[shown]))) for line in merged]
    result = [*file[: shown.start], *indented, *file[shown.stop :]]
    at = _after_header(result)
    if imports and not any(map(IMPORT.fullmatch, file)):
        imports += gap
    return [*result[:at], *imports, *result[at:]]


def without_last(written: Lines) -> Lines:
    """Return what comes before the last definition, if that has a definition too."""
    starts = sorted(place.start for place in definitions(written).values())
    return written[: starts[-1]] if len(starts) > 1 else []


def _corrected(line: str, part: Lines, written: Lines, imports: Lines) -> str:
    """Return the one of the new `imports` that stands for `line`. An import that the model only left out stays."""
    if line in written or not IMPORT.fullmatch(line):
        return line
    source, _, names = line.rpartition("import ")
    is_whole = source and definitions(part) and definitions(part).keys() <= definitions(written).keys()
    replacements = (new for new in imports if new.endswith(f"import {names}") or (is_whole and new.startswith(source)))
    return next(replacements, line)


def _unasked(part: Lines, written: Lines, task: str) -> set[str]:
    """Return the new definitions that nothing wanted uses, if the task names what to write."""
    places = definitions(written)
    named = places.keys() & _words([task])
    wanted = (named | definitions(part).keys()) if named else set(places)
    for _ in places:
        wanted |= places.keys() & _words(line for name in wanted & places.keys() for line in written[places[name]])
    return places.keys() - wanted


def _words(lines: Iterable[str]) -> set[str]:
    return {word for line in lines for word in re.findall(r"\w+", line)}


def _merged(part: Lines, written: Lines, skipped: Collection[str], gap: Lines) -> list[str]:
    merged = list(part)
    for name, place in definitions(written).items():
        if old := definitions(merged).get(name):
            merged[old] = written[place]
        elif name not in skipped:
            merged += [*(gap if merged else []), *written[place]]
    return merged


def _indent(lines: Lines) -> str:
    return min((line[: len(line) - len(line.lstrip())] for line in lines if line.strip()), key=len, default="")


def _after_header(lines: Lines) -> int:
    imports = [number + 1 for number, line in enumerate(lines) if IMPORT.fullmatch(line)]
    first = min((place.start for place in definitions(lines).values()), default=len(lines))
    if before := [number for number in imports if number <= first]:
        return before[-1]
    # Below a shebang, a licence and a docstring.
    header = re.match(r'(?:(?:#.*|//.*|"""[\s\S]*?"""|)\n)*', "".join(f"{line}\n" for line in lines[:first]))
    return header[0].count("\n") if header else 0
