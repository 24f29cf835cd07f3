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
"""Of these, a folder's first counts."""
PERSONAL = "CLAUDE.local.md"
HEADING = "Instructions from {}:"
CUT = "\n[The rest of this file is left out.]"
IMPORT = re.compile(r"(?ms)^```.*?^```|`[^`\n]*`|(?<!\S)@([\w~./-]*\w)")
IMPORT_DEPTH, MOST_IMPORTS = 4, 32
INSTALLED = {"node_modules", "site-packages", "vendor"}
"""A package's instructions are for those who work on it."""


@dataclass(frozen=True)
class Instructions:
    library: DocumentReader
    own: Sequence[Path]
    """Where the user's may be. The first that exists counts."""
    characters: int
    """For all that are given at one time."""

    def initial(self) -> dict[str, str]:
        """By title, the most general first."""
        own = dict.fromkeys([file for file in self.own if os.path.exists(file)][:1])
        return self._read(own | self._files_in(self.library.folders))

    def nested(self, paths: Iterable[str], known: str = "") -> dict[str, str]:
        """Those on the way from the workspace to each path, but for the ones that the text `known` has."""
        root, folders = self.library.workspace.root, set[Path]()
        for place in (Path(os.path.normpath(root / path)) for path in paths if "\0" not in path):
            inner = (folder for folder in (place, *place.parents) if root in folder.parents)
            folders.update(folder for folder in inner if INSTALLED.isdisjoint(folder.relative_to(root).parts))
        files = self._files_in(sorted(folders)).items()
        return self._read({file: top for file, top in files if HEADING.format(self.library.title(file)) not in known})

    def _files_in(self, folders: Iterable[Path]) -> dict[Path, Path | None]:
        groups = ([folder / name for name in names] for folder in folders for names in (NAMES, [PERSONAL]))
        return {file: self.library.top for group in groups for file in [*filter(os.path.exists, group)][:1]}

    def _read(self, files: dict[Path, Path | None]) -> dict[str, str]:
        texts, seen = dict[str, str](), set[str]()

        def add(file: Path, within: Path | None, depth: int) -> None:
            if (real := os.path.realpath(file)) in seen or (depth and len(seen) >= MOST_IMPORTS):
                return
            seen.add(real)
            try:
                text = self.library.text(file, within)
            except Unusable as why:
                self.library.warn(f"The instructions in {self.library.title(file)} are left out: {why}.")
                return
            texts.update({self.library.title(file): text} if text else {})
            for name in filter(None, IMPORT.findall(text[: self.characters]) if depth < IMPORT_DEPTH else ()):
                if os.path.isfile(imported := Path(os.path.normpath(file.parent / os.path.expanduser(name)))):
                    add(imported, within, depth + 1)

        for file, within in files.items():
            add(file, within, 0)
        return self._fitted(texts)

    def _fitted(self, texts: dict[str, str]) -> dict[str, str]:
        """Short files stay whole, and the long ones share what is left."""
        room, fitted = self.characters, dict(texts)
        for done, title in enumerate(sorted(texts, key=lambda title: len(texts[title]))):
            if len(texts[title]) > (share := room // (len(texts) - done)):
                head = texts[title][:share]
                fitted[title] = (head[: end if (end := head.rfind("\n")) > share // 2 else share]) + CUT
                self.library.warn(
                    f"{title} is too long for this model, which gets about its first {share:,} characters. "
                    "Shorten it, or raise instruction_tokens."
                )
            room -= min(share, len(texts[title]))
        return fitted


def format_instructions(texts: dict[str, str]) -> str:
    return "\n\n".join(f"{HEADING.format(title)}\n{text}" for title, text in texts.items())


def touched_paths(events: Sequence[Event]) -> Iterator[str]:
    """The paths that the calls of the last reply have named or changed."""
    for event in reversed(events):
        if isinstance(event, AttemptStarted | Replied):
            return
        result = event.event if isinstance(event, Nested) and event.name == "script" else event
        if isinstance(result, ToolFinished):
            yield from {os.path.dirname(name) for name in result.changed}  # noqa: PTH120 (there can be very many)
            if isinstance(path := result.call.arguments.get("path"), str):
                yield path
            if result.call.name == "bash" and isinstance(command := result.call.arguments.get("command"), str):
                with contextlib.suppress(ValueError):
                    yield from (word.rstrip(";") for word in shlex.split(command[:2000])[1:])


def extends_the_agent(name: str) -> bool:
    """Whether a file of the workspace is for the agent, and so hardly what a task is about."""
    parts = name.split("/")
    return parts[-1] in (*NAMES, PERSONAL) or not {".claude", ".agents", ".inhouse"}.isdisjoint(parts)


def is_nested_file(name: str) -> bool:
    return name.endswith(".md") and "/" in name and name.rpartition("/")[2] in (*NAMES, PERSONAL)
