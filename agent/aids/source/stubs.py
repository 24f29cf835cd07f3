"""Finding the function whose body is still to be written."""

import re
from collections.abc import Sequence
from dataclasses import replace

from inhouse.agent.aids.brief import Excerpt
from inhouse.agent.code.outline import DEFINITION, definition_around, depth

PLACEHOLDER = re.compile(
    r"""(?ix) \s+ (?: pass | \.\.\. | raise \s NotImplementedError\b.* | (?:todo|unimplemented)!\(.*
    | (?: throw\b | panic\( ) .* (?: not \s (?:yet \s)? implemented | unimplemented | todo ) .* ) (?: \s* \#.* )? \s*"""
)
STUB_CHARACTERS = 4000


def placeholder_in(definition: Sequence[str]) -> int | None:
    """Return the line that stands for a function's body. One that is deeper in a block is meant as it is."""
    body = [number for number, line in enumerate(definition) if line.strip() and depth(line) > depth(definition[0])]
    if not body or definition[0].split()[0] == "class" or not PLACEHOLDER.fullmatch(definition[body[-1]]):
        return None
    return body[-1] if depth(definition[body[-1]]) == depth(definition[body[0]]) else None


def stub_in(excerpts: Sequence[Excerpt], task: str, failure: str) -> Excerpt | None:
    """Return the function to write, if there is just one. The check could not pass with one of several."""
    found: list[tuple[str, Excerpt]] = []
    for excerpt in excerpts:
        lines = excerpt.lines
        for number, line in enumerate(lines):
            place = definition_around(lines, number) if PLACEHOLDER.fullmatch(line) else None
            if place and placeholder_in(lines[place]) == number - place.start:
                head = DEFINITION.match(lines[place.start].lstrip())
                if head and head[1]:
                    found.append((head[1], replace(excerpt, shown=place)))
    asked = set(re.findall(r"\w+", task))
    failing = set(re.findall(r"\w+", failure))
    match [(name, stub) for name, stub in found if name in asked] or found:
        case [(name, stub)] if name in asked | failing and len(stub.text) <= STUB_CHARACTERS:
            return stub
    return None
