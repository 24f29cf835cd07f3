"""Where users keep their instructions, skills, hooks and sub-agents: our own places, then those of other agents."""

import os
from collections.abc import Iterator
from pathlib import Path

from inhouse.agent.extensions.documents import DocumentReader, Warn
from inhouse.agent.extensions.hooks import files
from inhouse.agent.extensions.hooks.files import OWN, SHARED, Hook
from inhouse.agent.rules import claude
from inhouse.agent.rules.files import PROJECT_FOLDER
from inhouse.runtime.config import trust
from inhouse.runtime.config.paths import ORGANISATION, Paths
from inhouse.runtime.config.rules import configured_folders

OTHERS = (".agents", ".claude")


def own_instructions(paths: Paths) -> list[Path]:
    return [paths.config / "AGENTS.md", Path.home() / ".codex/AGENTS.md", Path.home() / ".claude/CLAUDE.md"]


def skills(reader: DocumentReader, paths: Paths) -> dict[Path, Path | None]:
    return dict(_found(reader, paths, "skills/*/[Ss][Kk][Ii][Ll][Ll].md"))


def agents(reader: DocumentReader, paths: Paths) -> dict[Path, Path | None]:
    found = (*_found(reader, paths, "agents/*.md"), *_found(reader, paths, "agents/*/*.md"))
    return {file: within for file, within in found if file.name != "README.md"}


def _found(reader: DocumentReader, paths: Paths, pattern: str) -> Iterator[tuple[Path, Path | None]]:
    """Yield the files that match, the nearest first, each with the folder that it must lie within."""
    near = [folder / name for folder in reversed(reader.folders) for name in (PROJECT_FOLDER, *OTHERS)]
    for folder in (*near, paths.config, *(Path.home() / name for name in OTHERS)):
        if os.access(folder, os.R_OK | os.X_OK):
            yield from ((file, reader.top if folder in near else None) for file in sorted(folder.glob(pattern)))


def hooks(folder: Path, paths: Paths, warn: Warn, *, only_imposed: bool) -> list[Hook]:
    """Read the hooks that may run. `folder` is where the user started the run, and so not a worktree."""
    found = files.read(ORGANISATION / OWN, None, warn)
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
