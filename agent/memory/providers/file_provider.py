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

from inhouse.agent.memory.note import FROM_RUNS, Note
from inhouse.agent.memory.providers.note_store import CONTENTS, EPISODES, NoteStore
from inhouse.agent.memory.providers.protocol import Match, relevance
from inhouse.agent.retrieval.index import Index
from inhouse.agent.retrieval.passage import Document, Embedder, Passage
from inhouse.agent.text.clipping import one_line
from inhouse.agent.workspace.disk import replace_file

PASSAGE_CHARACTERS = 600
KEPT_DAYS = 90
"""An episode or a lesson that is not recalled lasts for this many days with a run."""
DAYS = ".days"
"""This file among the episodes lists the latest days with a run."""
HEADINGS = {"preference": "Preferences", "fact": "Facts", "lesson": "Lessons", "episode": "Episodes"}
PREFACE = "# Memory\n\ninhouse writes this page from the files beside it. Edit or delete those, not this.\n"


def parts_of(note: Note) -> list[str]:
    """Return the passages that a note is found by.

    Every episode words its outcome alike, so only its task counts.
    """
    paragraphs = re.split(r"\n\s*\n", note.text)
    if note.kind == "episode":
        return paragraphs[:1]
    if note.kind != "lesson" and len(note.text) <= PASSAGE_CHARACTERS:
        return [note.text]
    return [part for paragraph in paragraphs for part in textwrap.wrap(paragraph, PASSAGE_CHARACTERS)]


@dataclass(frozen=True)
class _NoteCorpus:
    """This presents a folder of notes to the index. A document's summary is its line in the table of contents."""

    store: NoteStore

    def stamps(self) -> Mapping[str, int]:
        return self.store.stamps()

    def read(self, name: str) -> Document:
        if not (note := self.store.get(name)):
            return Document()
        title = re.sub(r"[\\\[\]<]", r"\\\g<0>", one_line(note.text, 100))
        entry = f"{note.kind} - [{title}]({quote(name)}.md), {note.date}"
        return Document([Passage(part, part, number) for number, part in enumerate(parts_of(note))], entry)


class FileProvider:
    """This provider keeps one scope's notes as Markdown files."""

    def __init__(self, folder: Path, index: Path, embedder: Embedder | None, embed_seconds: float = math.inf) -> None:
        """A search spends at most `embed_seconds` on embedding, and finds the remaining notes by their words."""
        self.store = NoteStore(folder)
        self._embed_seconds = embed_seconds
        self.index = Index(index, _NoteCorpus(self.store), embedder, watched=folder)

    def put(self, note: Note) -> None:
        with self.index.locked():
            self.store.put(note)
            self.sync()

    def get(self, name: str) -> Note | None:
        return self.store.get(name) if name in self.store.stamps() else None

    def notes(self) -> list[Note]:
        return self.store.notes()

    def search(self, query: str, limit: int, *, by_meaning: bool = True) -> list[Match]:
        if not self.store.folder.exists():
            return []
        self.sync()
        if by_meaning:
            self.index.embed(self._embed_seconds)
        matches: dict[str, Match] = {}
        for hit in sorted(self.index.search(query, by_meaning=by_meaning), key=lambda hit: -relevance(hit.evidence)):
            if len(matches) < limit and hit.name not in matches and (note := self.store.get(hit.name)):
                part = "".join(parts_of(note)[hit.first : hit.first + 1])
                excerpt = note.text if len(note.text) <= PASSAGE_CHARACTERS else part
                matches[hit.name] = Match(note, relevance(hit.evidence), excerpt)
        return list(matches.values())

    def remove(self, name: str) -> None:
        self.store.remove(name)

    def expire(self, today: datetime.date) -> None:
        """Count a run, and delete the episodes and lessons that are from before the last KEPT_DAYS days with one.

        Since only days with a run count, a wrong clock adds one day, however far off it is.
        """
        file = self.store.folder / EPISODES / DAYS
        days = []
        with contextlib.suppress(FileNotFoundError, ValueError):  # The count starts again.
            days = [datetime.date.fromisoformat(line) for line in file.read_text().split()]
        if len(days) >= KEPT_DAYS:
            self._delete_unused(before=min(*days, today))
        if today not in days:
            replace_file(file, "".join(f"{day}\n" for day in [*days, today][-KEPT_DAYS:]).encode())

    def _delete_unused(self, before: datetime.date) -> None:
        """Delete the episodes and lessons that have not been recalled since. A use rewrites the file."""
        for file in (self.store.folder / EPISODES).glob("*.md"):
            with contextlib.suppress(FileNotFoundError):
                untouched = datetime.date.fromtimestamp(file.stat().st_mtime) < before
                note = self.store.get(f"{EPISODES}/{file.stem}") if untouched else None
                if note and note.kind in FROM_RUNS and (note.used or note.date) < before:
                    file.unlink()

    def scrub(self) -> None:
        """Leave no trace of the notes that were removed."""
        with self.index.locked():
            for draft in self.store.folder.rglob(".inhouse-*"):  # A process was killed while it wrote these.
                draft.unlink()
            self.sync()
            self.index.scrub()

    def sync(self) -> None:
        """Bring the index's words and the table of contents up to date with the files."""
        contents = self.store.folder / CONTENTS
        with self.index.locked():
            if self.index.refresh().changed or not contents.exists():
                replace_file(contents, _contents(self.index.summaries()).encode())


def _contents(summaries: Mapping[str, str]) -> str:
    """Return the table of contents, with a section for each kind of note."""
    entries = [summary.split(" ", 1) for summary in summaries.values() if summary]
    page = PREFACE
    for wanted, title in HEADINGS.items():
        lines = [line for kind, line in entries if kind == wanted]
        if lines:
            page += f"\n## {title}\n\n" + "\n".join(lines) + "\n"
    return page
