"""Where users keep their instructions, skills, hooks and sub-agents: our own places, then those of other agents."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from inhouse.agent.extensions.documents import Definition, DocumentReader, Warn, markdown_below, parse, parse_command
from inhouse.agent.extensions.hooks import files
from inhouse.agent.extensions.hooks.files import OWN, SHARED, Hook
from inhouse.agent.rules import claude
from inhouse.agent.rules.files import PROJECT_FOLDER, is_present, reading
from inhouse.models import shipped
from inhouse.runtime.config import trust
from inhouse.runtime.config.paths import ORGANISATION, Paths
from inhouse.runtime.config.rules import configured_folders

OTHERS = (".agents", ".claude")
MANUAL = f"{shipped.MANUAL}/fleet.md describes it."


def own_instructions(paths: Paths) -> list[Path]:
    return [paths.config / "AGENTS.md", Path.home() / ".codex/AGENTS.md", Path.home() / ".claude/CLAUDE.md"]


def skills(reader: DocumentReader, paths: Paths | None) -> list[Definition]:
    """Read the skills and the commands. Without `paths`, only the organisation's are read."""
    found = list[Definition]()
    for folder, within in _folders(reader, paths, "skills", "commands"):
        found += reader.definitions(sorted(folder.glob("skills/*/[Ss][Kk][Ii][Ll][Ll].md")), within, "skill", parse)
        commands = _markdown(folder / "commands", within)
        found += reader.definitions(commands, within, "command", partial(parse_command, folder / "commands"))
    return _first_of_each_name(found)


def agents(reader: DocumentReader, paths: Paths | None) -> list[Definition]:
    """Read the sub-agents. Without `paths`, only the organisation's are read."""
    found = list[Definition]()
    for folder, within in _folders(reader, paths, "agents"):
        found += reader.definitions(_markdown(folder / "agents", within), within, "sub-agent", parse)
    return _first_of_each_name(found)


def _folders(reader: DocumentReader, paths: Paths | None, *kinds: str) -> Iterator[tuple[Path, Path | None]]:
    """Yield the organisation's folder and then the others, the nearest first, each with the one it must lie within."""
    for folder in filter(is_present, (reader.imposed / kind for kind in kinds)):
        _require_readable(folder)
    yield reader.imposed, None
    if paths:
        near = [folder / name for folder in reversed(reader.folders) for name in (PROJECT_FOLDER, *OTHERS)]
        for folder in (*near, paths.config, *(Path.home() / name for name in OTHERS)):
            if os.access(folder, os.R_OK | os.X_OK):
                yield folder, reader.top if folder in near else None


def _require_readable(folder: Path) -> None:
    """Raise a Problem if a search of the folder would pass over any part of it."""
    with reading(folder, MANUAL):
        inner = [entry for entry in folder.iterdir() if entry.is_dir() and not entry.is_symlink()]
    for each in inner:
        _require_readable(each)


def _markdown(folder: Path, within: Path | None) -> list[Path]:
    return [file for file in markdown_below(folder, within) if file.name != "README.md"]


def _first_of_each_name(definitions: Iterable[Definition]) -> list[Definition]:
    by_name = dict[str, Definition]()
    for definition in definitions:
        by_name.setdefault(definition.name, definition)
    return list(by_name.values())


def hooks(folder: Path, paths: Paths, warn: Warn, *, only_imposed: bool) -> list[Hook]:
    """Read the hooks that may run. `folder` is where the user started the run, and so not a worktree."""
    found = [replace(hook, is_imposed=True) for hook in files.read(ORGANISATION / OWN, None, warn)]
    if only_imposed:
        return found
    shared = [file for file in claude.files_in(Path.home()) if file == Path.home() / SHARED[0]]
    for file in (paths.config / OWN, *shared):
        found += files.read(file, None, warn)
    for project in configured_folders(folder):
        for file in filter(files.has_hooks, (project / name for name in (f"{PROJECT_FOLDER}/{OWN}", *SHARED))):
            if trust.covers_hooks(paths, project):
                found += files.read(file, project, warn)
            else:
                warn(f"The hooks in {file} are not trusted, and do not run. To allow them, run: inhouse trust")
    return found
