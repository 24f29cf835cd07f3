"""Notes as files, with an index and a table of contents that follow whatever is done to them."""

import contextlib
import datetime
import math
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from inhouse.agent.memory.note import FROM_RUNS, Note, one_line
from inhouse.agent.memory.providers.note_store import CONTENTS, EPISODES, NoteStore
from inhouse.agent.memory.providers.protocol import Match, relevance
from inhouse.agent.retrieval.index import Index
from inhouse.agent.retrieval.passage import Document, Embedder, Passage
from inhouse.agent.workspace.disk import replace_file

PASSAGE_CHARACTERS = 600
KEPT_DAYS = 90
"""How many days with a run an episode or a lesson lasts without being recalled."""
DAYS = ".days"
"""The file among the episodes that lists the latest days with a run."""
HEADINGS = {"preference": "Preferences", "fact": "Facts", "lesson": "Lessons", "episode": "Episodes"}
PREFACE = "# Memory\n\ninhouse writes this page from the files beside it. Edit or delete those, not this.\n"


def parts_of(note: Note) -> list[str]:
    """What a note is found by. How a run ended is worded alike in every episode, so only its task counts."""
    paragraphs = re.split(r"\n\s*\n", note.text)
    if note.kind == "episode":
        return paragraphs[:1]
    if note.kind != "lesson" and len(note.text) <= PASSAGE_CHARACTERS:
        return [note.text]
    return [part for paragraph in paragraphs for part in textwrap.wrap(paragraph, PASSAGE_CHARACTERS)]


@dataclass(frozen=True)
class _Notes:
    shelf: NoteStore

    def stamps(self) -> Mapping[str, int]:
        return self.shelf.stamps()

    def read(self, name: str) -> Document:
        if not (note := self.shelf.get(name)):
            return Document()
        title = re.sub(r"[\\\[\]<]", r"\\\g<0>", one_line(note.text, 100))
        entry = f"{note.kind} - [{title}]({quote(name)}.md), {note.date}"
        return Document([Passage(part, part, number) for number, part in enumerate(parts_of(note))], entry)


class FileProvider:
    def __init__(self, folder: Path, index: Path, embedder: Embedder | None, patience: float = math.inf) -> None:
        """A search spends at most `patience` seconds on embedding, and finds the remaining notes by their words."""
        self.shelf, self._patience = NoteStore(folder), patience
        self.index = Index(index, _Notes(self.shelf), embedder, watched=folder)

    def put(self, note: Note) -> None:
        with self.index.owned():
            self.shelf.put(note)
            self.follow()

    def get(self, name: str) -> Note | None:
        return self.shelf.get(name) if name in self.shelf.stamps() else None

    def notes(self) -> list[Note]:
        return self.shelf.notes()

    def search(self, query: str, limit: int, *, by_meaning: bool = True) -> list[Match]:
        if not self.shelf.folder.exists():
            return []
        self.follow()
        if by_meaning:
            self.index.embed(self._patience)
        matches: dict[str, Match] = {}
        for hit in sorted(self.index.search(query, by_meaning=by_meaning), key=lambda hit: -relevance(hit.evidence)):
            if len(matches) < limit and hit.name not in matches and (note := self.shelf.get(hit.name)):
                part = "".join(parts_of(note)[hit.first : hit.first + 1])
                excerpt = note.text if len(note.text) <= PASSAGE_CHARACTERS else part
                matches[hit.name] = Match(note, relevance(hit.evidence), excerpt)
        return list(matches.values())

    def remove(self, name: str) -> None:
        self.shelf.remove(name)

    def fade(self, today: datetime.date) -> None:
        """Count a run, and delete the episodes and lessons that are from before the last KEPT_DAYS days with one.

        Since only days with a run count, a wrong clock adds one day, however far off it is.
        """
        file = self.shelf.folder / EPISODES / DAYS
        days = []
        with contextlib.suppress(FileNotFoundError, ValueError):  # The count starts again.
            days = [datetime.date.fromisoformat(line) for line in file.read_text().split()]
        if len(days) >= KEPT_DAYS:
            self._delete_unused(before=min(*days, today))
        if today not in days:
            replace_file(file, "".join(f"{day}\n" for day in [*days, today][-KEPT_DAYS:]).encode())

    def _delete_unused(self, before: datetime.date) -> None:
        """Delete the episodes and lessons that have not been recalled since. A use rewrites the file."""
        for file in (self.shelf.folder / EPISODES).glob("*.md"):
            with contextlib.suppress(FileNotFoundError):
                untouched = datetime.date.fromtimestamp(file.stat().st_mtime) < before
                note = self.shelf.get(f"{EPISODES}/{file.stem}") if untouched else None
                if note and note.kind in FROM_RUNS and (note.used or note.date) < before:
                    file.unlink()

    def scrub(self) -> None:
        """Leave no trace of the notes that were removed."""
        with self.index.owned():
            for draft in self.shelf.folder.rglob(".inhouse-*"):  # Of a process that was killed while it wrote.
                draft.unlink()
            self.follow()
            self.index.scrub()

    def follow(self) -> None:
        """Bring the index's words and the table of contents up to date with the files."""
        contents = self.shelf.folder / CONTENTS
        with self.index.owned():
            if self.index.refresh().changed or not contents.exists():
                replace_file(contents, _contents(self.index.summaries()).encode())


def _contents(summaries: Mapping[str, str]) -> str:
    entries = [summary.split(" ", 1) for summary in summaries.values() if summary]
    sections = {title: [line for kind, line in entries if kind == wanted] for wanted, title in HEADINGS.items()}
    return PREFACE + "".join(
        f"\n## {title}\n\n" + "\n".join(lines) + "\n" for title, lines in sections.items() if lines
    )
