"""AGENTS.md and CLAUDE.md: the user's, the repository's from its top down, and a folder's once the agent enters it."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.events import AttemptStarted, Event, Nested, Replied, ToolFinished
from inhouse.agent.extensions import rule_files
from inhouse.agent.extensions.documents import MAX_BYTES, DocumentReader, Unusable
from inhouse.agent.extensions.rule_files import RuleFile
from inhouse.agent.rules.files import is_present
from inhouse.agent.text.front_matter import FRONT_MATTER

NAMES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
"""The first of these that a folder has is read."""
IMPOSED = ("AGENTS.md", "CLAUDE.md")
"""Both of these are read in the organisation's folder."""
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
    _rule_files: dict[Path, list[RuleFile]] = field(default_factory=dict)

    def initial(self) -> dict[str, str]:
        """Return the instructions that a run starts with, by title and with the most general first."""
        own = dict.fromkeys([file for file in self.own if os.path.exists(file)][:1])
        return self.read(own | self._files_in(self.reader.folders) | self._rules_for([], []))

    def nested(self, paths: Iterable[str], known: str = "") -> dict[str, str]:
        """Return the instructions on the way from the workspace to each path, but for those in the text `known`."""
        root = self.reader.workspace.root
        folders: set[Path] = set()
        places = [Path(os.path.normpath(root / path)) for path in paths if "\0" not in path]
        for place in places:
            inner = (folder for folder in (place, *place.parents) if root in folder.parents)
            folders.update(folder for folder in inner if INSTALLED.isdisjoint(folder.relative_to(root).parts))
        files = (self._files_in(sorted(folders)) | self._rules_for(places, sorted(folders))).items()
        return self.read({file: top for file, top in files if HEADING.format(self.reader.title(file)) not in known})

    @property
    def has_rules_for_paths(self) -> bool:
        return any(rule.globs for rule in self._rules([]))

    def _rules_for(self, places: Sequence[Path], inner: Sequence[Path]) -> dict[Path, Path | None]:
        """Return the rule files for work on these places, each with the folder that it must lie within."""
        return {rule.file: rule.within for rule in self._rules(inner) if rule.covers(places)}

    def _rules(self, inner: Sequence[Path]) -> Iterator[RuleFile]:
        """Yield the rule files of the user, of the folders down to the workspace, and of the `inner` folders."""
        for folder in (Path.home(), *self.reader.folders, *inner):
            if folder not in self._rule_files:
                within = None if folder == Path.home() else self.reader.top
                self._rule_files[folder] = rule_files.read(self.reader, folder, within)
            yield from self._rule_files[folder]

    def _files_in(self, folders: Iterable[Path]) -> dict[Path, Path | None]:
        """Return the folders' files of instructions, each with the folder that it must lie within."""
        files: dict[Path, Path | None] = {}
        for folder in folders:
            for names in (NAMES, [PERSONAL]):
                existing = [folder / name for name in names if os.path.exists(folder / name)]
                if existing:
                    files[existing[0]] = self.reader.top
        return files

    def read(self, files: dict[Path, Path | None]) -> dict[str, str]:
        """Return the texts of the files, and of those that they import, by title."""
        texts: dict[str, str] = {}
        seen: set[str] = set()

        def add(file: Path, within: Path | None, depth: int) -> None:
            real = os.path.realpath(file)
            if real in seen or (depth and len(seen) > MOST_IMPORTS + len(files)):
                return
            seen.add(real)
            try:
                text = self.reader.text(file, within)
            except Unusable as why:
                self.reader.require_optional(file, why)
                self.reader.warn(f"The instructions in {self.reader.title(file)} are left out: {why}.")
                return
            if f"/{rule_files.FOLDER}/" in str(file) and (front := FRONT_MATTER.match(text)):
                text = text[front.end() :].strip()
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


def imposed_instructions(reader: DocumentReader) -> dict[str, str]:
    """Return the organisation's instructions by title. They are never cut to a budget, which a user could lower."""
    files = filter(is_present, (reader.imposed / name for name in IMPOSED))
    return Instructions(reader, (), MAX_BYTES).read(dict.fromkeys(files))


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
