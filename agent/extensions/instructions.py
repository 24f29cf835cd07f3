"""AGENTS.md and CLAUDE.md: the user's, the repository's from its top down, and a folder's once the agent enters it."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.events import AttemptStarted, Event, Nested, Replied, ToolFinished
from inhouse.agent.extensions.documents import DocumentReader, Unusable

NAMES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
"""The first of these that a folder has is read."""
PERSONAL = "CLAUDE.local.md"
HEADING = "Instructions from {}:"
CUT = "\n[The rest of this file is left out.]"
IMPORT = re.compile(r"(?ms)^```.*?^```|`[^`\n]*`|(?<!\S)@([\w~./-]*\w)")
IMPORT_DEPTH = 4
MOST_IMPORTS = 32
INSTALLED = {"node_modules", "site-packages", "vendor"}
"""A package's instructions are for those who work on it."""


@dataclass(frozen=True)
class Instructions:
    reader: DocumentReader
    own: Sequence[Path]
    """The user's own instructions may be in these files. The first that exists counts."""
    characters: int
    """All instructions that are given at one time share this many characters."""

    def initial(self) -> dict[str, str]:
        """Return the instructions that a run starts with, by title and with the most general first."""
        own = dict.fromkeys([file for file in self.own if os.path.exists(file)][:1])
        return self._read(own | self._files_in(self.reader.folders))

    def nested(self, paths: Iterable[str], known: str = "") -> dict[str, str]:
        """Return the instructions on the way from the workspace to each path, but for those in the text `known`."""
        root = self.reader.workspace.root
        folders: set[Path] = set()
        for place in (Path(os.path.normpath(root / path)) for path in paths if "\0" not in path):
            inner = (folder for folder in (place, *place.parents) if root in folder.parents)
            folders.update(folder for folder in inner if INSTALLED.isdisjoint(folder.relative_to(root).parts))
        files = self._files_in(sorted(folders)).items()
        return self._read({file: top for file, top in files if HEADING.format(self.reader.title(file)) not in known})

    def _files_in(self, folders: Iterable[Path]) -> dict[Path, Path | None]:
        """Return the folders' files of instructions, each with the folder that it must lie within."""
        files: dict[Path, Path | None] = {}
        for folder in folders:
            for names in (NAMES, [PERSONAL]):
                existing = [folder / name for name in names if os.path.exists(folder / name)]
                if existing:
                    files[existing[0]] = self.reader.top
        return files

    def _read(self, files: dict[Path, Path | None]) -> dict[str, str]:
        """Return the texts of the files, and of those that they import, by title."""
        texts: dict[str, str] = {}
        seen: set[str] = set()

        def add(file: Path, within: Path | None, depth: int) -> None:
            real = os.path.realpath(file)
            if real in seen or (depth and len(seen) >= MOST_IMPORTS):
                return
            seen.add(real)
            try:
                text = self.reader.text(file, within)
            except Unusable as why:
                self.reader.warn(f"The instructions in {self.reader.title(file)} are left out: {why}.")
                return
            if text:
                texts[self.reader.title(file)] = text
            if depth >= IMPORT_DEPTH:
                return
            for name in filter(None, IMPORT.findall(text[: self.characters])):
                imported = Path(os.path.normpath(file.parent / os.path.expanduser(name)))
                if os.path.isfile(imported):
                    add(imported, within, depth + 1)

        for file, within in files.items():
            add(file, within, 0)
        return self._fitted(texts)

    def _fitted(self, texts: dict[str, str]) -> dict[str, str]:
        """Cut the texts to the budget. Short files stay whole, and the long ones share what is left."""
        room = self.characters
        fitted = dict(texts)
        for done, title in enumerate(sorted(texts, key=lambda title: len(texts[title]))):
            share = room // (len(texts) - done)
            if len(texts[title]) > share:
                head = texts[title][:share]
                last_break = head.rfind("\n")
                if last_break > share // 2:
                    head = head[:last_break]
                fitted[title] = head + CUT
                self.reader.warn(
                    f"{title} is too long for this model, which gets about its first {share:,} characters. "
                    "Shorten it, or raise instruction_tokens."
                )
            room -= min(share, len(texts[title]))
        return fitted


def format_instructions(texts: dict[str, str]) -> str:
    return "\n\n".join(f"{HEADING.format(title)}\n{text}" for title, text in texts.items())


def touched_paths(events: Sequence[Event]) -> Iterator[str]:
    """Yield the paths that the calls of the last reply have named or changed."""
    for event in reversed(events):
        if isinstance(event, AttemptStarted | Replied):
            return
        result = event.event if isinstance(event, Nested) and event.name == "script" else event
        if isinstance(result, ToolFinished):
            yield from {os.path.dirname(name) for name in result.changed}  # noqa: PTH120 (there can be very many)
            path = result.call.arguments.get("path")
            if isinstance(path, str):
                yield path
            command = result.call.arguments.get("command")
            if result.call.name == "bash" and isinstance(command, str):
                with contextlib.suppress(ValueError):
                    yield from (word.rstrip(";") for word in shlex.split(command[:2000])[1:])


def extends_the_agent(name: str) -> bool:
    """Say whether a file of the workspace is for the agent, and so hardly what a task is about."""
    parts = name.split("/")
    return parts[-1] in (*NAMES, PERSONAL) or not {".claude", ".agents", ".inhouse"}.isdisjoint(parts)


def is_nested_file(name: str) -> bool:
    """Say whether a file holds the instructions of a folder inside the workspace."""
    return name.endswith(".md") and "/" in name and name.rpartition("/")[2] in (*NAMES, PERSONAL)
