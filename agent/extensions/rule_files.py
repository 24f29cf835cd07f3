"""The instructions in `.claude/rules`. A file with `paths` in its front matter is only for work on those paths."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.extensions.documents import DocumentReader, Unusable, markdown_below
from inhouse.agent.text.front_matter import FRONT_MATTER, load_yaml
from inhouse.agent.tools.searching.file_globs import SEPARATOR

FOLDER = ".claude/rules"
BARE_GLOB = re.compile(r"(?m)^([ \t]*-|paths:)[ \t]+([*{!][^'\n]*)$")
"""People write these unquoted, though YAML does not allow that."""


@dataclass(frozen=True)
class RuleFile:
    file: Path
    within: Path | None
    """The file must lie within this folder, unless it is the user's own."""
    top: Path
    """The globs start at this folder."""
    globs: tuple[str, ...]
    """A file without any always applies."""

    def covers(self, places: Iterable[Path]) -> bool:
        names = [os.path.relpath(place, self.top) for place in places if self.top in place.parents]
        return not self.globs or bool(_matching(names, self.globs))


def read(reader: DocumentReader, folder: Path, within: Path | None) -> list[RuleFile]:
    """Return the rule files of a folder in the checkout, or with no `within` those of the user's home."""
    found = []
    for file in markdown_below(folder / FOLDER, within):
        try:
            found.append(RuleFile(file, within, folder if within else reader.top, _globs(reader.text(file, within))))
        except Unusable as why:
            reader.leave_out("rule", file, why)
    return found


def _globs(text: str) -> tuple[str, ...]:
    front = FRONT_MATTER.match(text)
    fields = load_yaml(BARE_GLOB.sub(r"\1 '\2'", front[1])) if front else {}
    if not isinstance(fields, dict):
        raise Unusable("its front matter is not a YAML mapping")
    paths = fields.get("paths", [])
    lines = paths if isinstance(paths, list) else [paths]
    if not all(isinstance(line, str) for line in lines):
        raise Unusable("its paths are not a list of globs")
    globs = tuple(glob for line in lines for glob in SEPARATOR.split(line.strip()) if glob)
    _matching(["."], globs)
    return globs


def _matching(names: list[str], globs: Iterable[str]) -> list[str]:
    """Return the names that the globs match. As in .gitignore, one without a slash matches at any depth."""
    from wcmatch import glob

    patterns = []
    for written in globs:
        negation = "!" if written.startswith("!") else ""
        pattern = written.removeprefix("!").rstrip("/")
        pattern = pattern.removeprefix("./").lstrip("/") if "/" in pattern else f"**/{pattern}"
        patterns += [f"{negation}{pattern}", f"{negation}{pattern}/**"]
    try:
        return glob.globfilter(names, patterns, flags=glob.DOTMATCH | glob.GLOBSTAR | glob.BRACE | glob.NEGATE)
    except Exception as error:  # wcmatch exports no class for a glob with too many alternatives.
        raise Unusable("its paths have too many alternatives") from error
