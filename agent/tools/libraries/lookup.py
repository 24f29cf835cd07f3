"""What `find` tells of a library: the signature and the doc of a symbol, or the passages that answer a query."""

import asyncio
import itertools
import os
import re
import textwrap
from dataclasses import replace
from pathlib import Path

from inhouse.agent.code.library_search import library_report
from inhouse.agent.text.clipping import fitting
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.libraries.definitions import Definition, definitions
from inhouse.agent.tools.libraries.packages import name_of, places_of, readable_places
from inhouse.agent.tools.libraries.python_symbols import Inspected, inspected
from inhouse.agent.tools.searching.ripgrep import files_at
from inhouse.agent.workspace.files import ToolError

SYMBOL = re.compile(r"((?:node:)?@?(?:[\w.-]+/)*[\w-]+)((?:(?:\.|::)\w+)+)")
"""This matches a package and the names in it, as in requests.Session.get, net/http.Get or std::vec::Vec::retain."""
MOST_DEFINITIONS = 3
MOST_PLACES = 2
"""A library may be in two places, as one with separate type declarations is."""
BODY_LINES = 25
SHARE_OF_RESULT = 0.5
"""A symbol's description takes at most this share of the room for a result."""


async def described(context: ToolContext, symbol: str, library: str = "") -> str:
    """Return the place, the signature and the doc of a library's symbol, or nothing if there is no such symbol.

    With a `library`, the symbol need not start with it.
    """
    symbol = symbol.strip(" `").removesuffix("()")
    if library and not symbol.startswith((f"{library}.", f"{library}::")):
        symbol = f"{library}.{symbol}"
    parsed = SYMBOL.fullmatch(symbol)
    if not parsed:
        return ""
    room = int(context.result_characters * SHARE_OF_RESULT)
    package = parsed[1]
    names = [name for name in re.findall(r"\w+", parsed[2]) if name != "prototype"]
    asks_python = _may_be_python(context, package)
    found = await inspected(context, parsed[0]) if asks_python else None
    parts = [_from_python(context, parsed[0], found, room)] if found else []
    places = places_of(context, package, with_python=asks_python and not found)
    if not places and package[0].isupper():  # It may be a type that needs no import, such as Vec or Array.
        places = places_of(context, "std" if "::" in symbol else "typescript/lib")
        names.insert(0, package)
    candidates = await definitions(context, places, names) if places and names else []
    shown = candidates[:MOST_DEFINITIONS]
    parts += (_from_source(context, each, room // len(shown)) for each in shown)
    if others := candidates[MOST_DEFINITIONS:]:
        parts.append(f"[{len(others)} more, from {_place(context, others[0])}]")
    return "\n\n".join(parts)


async def report(context: ToolContext, query: str, library: str) -> str:
    """Return the passages of a library that best answer a query."""
    places = await _library_places(context, library)
    if not places:
        raise ToolError(f"No library that is imported as {library} is installed, and no such folder may be read.")
    return "\n".join([await _report_on(context, place, query) for place in places[:MOST_PLACES]])


async def _report_on(context: ToolContext, place: Path, query: str) -> str:
    """Return the best passages of a library's folder or file, which gets an index of its own."""
    assert context.code_search
    name = name_of(context, place)
    around = context.for_file(name, writing=False)
    folder = place if place.is_dir() else place.parent
    _, files = await files_at(around, name, "--glob=!node_modules/", "--glob=!*.pyc")
    readable = await asyncio.to_thread(lambda: [file for file in files if around.may_read(file, "find")])
    names = [os.path.relpath(context.workspace.root / file, folder) for file in readable]
    library = replace(around.workspace, root=folder, rules=around.workspace.policy)
    code = context.code_search(names, library=library)
    return await asyncio.to_thread(library_report, code, query, name_of(context, folder))


async def _library_places(context: ToolContext, library: str) -> list[Path]:
    """Return where a library is installed. It is given as it is imported, or as a path."""
    path = [context.workspace.root / os.path.expanduser(library)]
    if library.startswith(("/", "~/", ".")):
        return readable_places(context, path)
    asks_python = _may_be_python(context, library)
    found = await inspected(context, library) if asks_python else None
    places = []
    if found and found.file.endswith(".py"):
        file = Path(found.file)
        places = readable_places(context, [file.parent if file.stem == "__init__" else file])
    places += places_of(context, library, with_python=asks_python and not places)
    return places or readable_places(context, path)


def _may_be_python(context: ToolContext, package: str) -> bool:
    """Say whether a name may be Python's. In a project without an environment, `os` is first of all Node's or Go's."""
    return bool(context.sandbox.activation().python) or not places_of(context, package, with_python=False)


def _from_python(context: ToolContext, symbol: str, found: Inspected, room: int) -> str:
    place = name_of(context, Path(found.file)) if found.file else "[built in]"
    if found.first:
        place += f":{found.first}-{found.last}"
    lines = [place, _cut(f"{symbol}{found.signature}", room), _cut(found.doc, room // 2)]
    if found.members:
        lines.append(_cut(f"Members: {found.members}", room // 4))
    return "\n".join(filter(None, lines))


def _from_source(context: ToolContext, definition: Definition, room: int) -> str:
    masks = context.workspace.masks
    masks.learn_keys("\n".join(definition.lines))
    comment = "\n".join(line.strip() for line in definition.comment)
    body = textwrap.dedent("\n".join(itertools.islice(definition.body, BODY_LINES)))
    if len(definition.body) > BODY_LINES:
        body += "\n[...]"
    parts = (_cut(masks.masked(text), room // 2) for text in (comment, body) if text)
    return "\n".join([f"{_place(context, definition)} {definition.symbol.name}", *parts])


def _place(context: ToolContext, definition: Definition) -> str:
    first = definition.symbol.lines.start + 1 - len(definition.comment)
    return f"{name_of(context, definition.file)}:{first}-{definition.symbol.lines.stop}"


def _cut(text: str, characters: int) -> str:
    """Return the first lines of a text that fit."""
    if len(text) <= characters:
        return text
    lines = text.split("\n")
    return "\n".join(lines[: fitting(lines, characters)])[:characters] + "\n[...]"
