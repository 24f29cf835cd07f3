"""Finding a name's definition in the source of packages, without running any of it."""

import asyncio
import contextlib
import json
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.code.check_files import is_test
from inhouse.agent.code.chunks import LEAD_IN
from inhouse.agent.code.symbols import Symbol, symbols
from inhouse.agent.text.lines import lines_of
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.libraries.packages import places_of, source_text
from inhouse.agent.tools.searching.ripgrep import source_files

SOURCES = ("--no-ignore", "--type-add=source:*.{py,pyi,rs,go,ts,mts,cts,js,mjs,cjs}", "--type=source")
LEFT_OUT = ("--glob=!node_modules/", "--glob=!*.min.js", "--glob=!*_test.go")
MOST_FILES = 40
MOST_ROUNDS = 4
"""This many base types, new names or other packages are followed, one after another."""
IMPORTED_PACKAGE = re.compile(
    r"""from ['"]([@\w][^'"]*)['"]|^\s*pub use (?:::)?(\w+)::|^\s*from (\w+)[\w.]* import""", re.M
)
RELATIVE_IMPORT = re.compile(r"""(?:from |import\(|require\()['"](\.[^'"]*?)(?:\.[cm]?[jt]s)?['"]""")
TYPE_NAME = re.compile(r"\b_?[A-Z]\w+")
EMBEDDED = re.compile(r"\s*\*?[\w.]+\s*(//.*)?")
"""A line of a Go type with only a name gives that type's methods to it."""


@dataclass(frozen=True)
class Definition:
    file: Path
    symbol: Symbol
    lines: Sequence[str]
    """These are all of the file's lines."""

    @property
    def names(self) -> list[str]:
        """Return its own name after those of the types around it, without their parameters."""
        return re.sub(r"<.*>|\[.*\]", "", self.symbol.name).split(".")

    @property
    def body(self) -> Sequence[str]:
        return self.lines[self.symbol.lines.start : self.symbol.lines.stop]

    @property
    def comment(self) -> Sequence[str]:
        """Return the comments and attributes above it."""
        start = end = self.symbol.lines.start
        in_attribute = False
        while start and (in_attribute or LEAD_IN.match(line := self.lines[start - 1]) or line.strip() == ")]"):
            start -= 1
            in_attribute = (in_attribute or self.lines[start].strip() == ")]") and "#[" not in self.lines[start]
        return self.lines[start:end]


async def definitions(context: ToolContext, places: Sequence[Path], names: Sequence[str]) -> list[Definition]:
    """Return the definitions that `names`, such as a module, a type and a method, may mean, the likeliest first."""
    wanted = {names[-1]}
    owners = {name for name in names[-2:-1] if name[0].isupper()}
    places = list(places)
    for _ in range(MOST_ROUNDS):
        files = await _files_with(context, places, owners or wanted)
        with_member = set(await _files_with(context, places, wanted)) if owners else files
        defined = await asyncio.to_thread(_defined_in, context, [file for file in files if file in with_member])
        found = [each for each in defined if each.names[-1] in wanted]
        if found := [each for each in found if not owners or owners.intersection(each.names[-2:-1])]:
            exported = await asyncio.to_thread(_exported_files, context, places)
            return _likeliest(found, names, exported)
        before = (len(wanted), len(owners), len(places))
        if owners:
            owners |= _bases(await asyncio.to_thread(_defined_in, context, files), owners)
        subjects = owners or wanted
        texts = "\n".join(source_text(context, file) for file in files[:MOST_FILES])
        subjects.update(re.findall(rf"\b(\w+) as (?:{'|'.join(subjects)})\b", texts))
        texts += "\n".join(source_text(context, file) for place in places for file in place.glob("index.d.*ts"))
        for package in sorted({"".join(groups) for groups in IMPORTED_PACKAGE.findall(texts)}):
            places += [place for place in places_of(context, package) if place not in places]
        if before == (len(wanted), len(owners), len(places)):
            break
    return []


async def _files_with(context: ToolContext, places: Sequence[Path], words: Collection[str]) -> list[Path]:
    """Return the source files that have any of the words. Declarations and those that define one come first."""
    either = "|".join(words)
    defining = rf"\b(class|interface|struct|trait|enum|type|impl|def|fn|func|function)\b[^=/]{{0,80}}\b({either})\b"
    found = []
    for pattern in (defining, rf"\b({either})\b"):
        arguments = [*SOURCES, *LEFT_OUT, f"--regexp={pattern}", "--", *map(str, places)]
        names = await source_files(context.sandbox, *arguments, outside=True, listing="--files-with-matches")
        found += sorted(names, key=lambda name: (name.endswith("js"), name.count("/"), name))
    tops = [str(place.parent) for place in places]
    return [
        Path(name)
        for name in dict.fromkeys(found)
        if not any(name.startswith(top) and is_test(name[len(top) :]) for top in tops)
    ]


def _defined_in(context: ToolContext, files: Sequence[Path]) -> list[Definition]:
    texts = {file: lines_of(source_text(context, file)) for file in files[:MOST_FILES]}
    return [Definition(file, symbol, lines) for file, lines in texts.items() for symbol in symbols(file.name, lines)]


def _bases(defined: Sequence[Definition], owners: Collection[str]) -> set[str]:
    """Return the types that the owners extend, implement or embed."""
    found = set()
    for definition in defined:
        if definition.names[-1] in owners:
            text = "\n".join(definition.body)
            heading = re.split(r"\{|:\n", text, maxsplit=1)[0]
            while (shorter := re.sub(r"<[^<>]*>|\[[^][]*\]", "", heading)) != heading:
                heading = shorter
            embedded = filter(EMBEDDED.fullmatch, definition.body) if definition.file.suffix == ".go" else ()
            found.update(TYPE_NAME.findall(" ".join([heading, *(line.partition("//")[0] for line in embedded)])))
    return found


def _exported_files(context: ToolContext, places: Sequence[Path]) -> set[Path]:
    """Return the declarations that an npm package's entry leads to. It may ship those of other versions too."""
    files = []
    for place in places:
        with contextlib.suppress(ValueError, AttributeError, TypeError):
            manifest = json.loads(source_text(context, place / "package.json"))
            files.append(place / (manifest.get("types") or manifest.get("typings") or "index.d.ts"))
    files = [Path(os.path.normpath(file)) for file in files]
    for file in files:
        suffix = f".d{file.suffix}"
        for name in RELATIVE_IMPORT.findall(source_text(context, file)):
            stem = os.path.normpath(file.parent / name)
            imported = (Path(stem + suffix), Path(stem, f"index{suffix}"))
            files += [each for each in imported if each not in files and os.path.exists(each)]
    return set(files)


def _likeliest(found: Sequence[Definition], names: Sequence[str], exported: Collection[Path]) -> list[Definition]:
    """Return the definitions that fit best. There are several if the name is overloaded or ambiguous."""
    owner = list(names[-2:-1])

    def rank(definition: Definition) -> tuple[bool, bool, bool, int, int, bool]:
        in_path = {*definition.file.parent.parts, definition.file.name.partition(".")[0]}
        is_inherited = len(definition.names) > 1 and definition.names[-2:-1] != owner
        is_private = definition.file.suffix == ".rs" and not definition.body[0].lstrip().startswith("pub ")
        return (
            definition.file.suffix.endswith("js"),
            definition.file not in exported,
            is_inherited,
            -len(in_path.intersection(names)),
            is_private,
            not definition.comment,
        )

    best = min(map(rank, found))[:-1]
    return sorted((each for each in found if rank(each)[:-1] == best), key=rank)
