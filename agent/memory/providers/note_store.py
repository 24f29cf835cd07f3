"""A folder of notes. A note's id is its file's path in the folder, less `.md`."""

import contextlib
import datetime
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.memory.note import Note, from_markdown, to_markdown
from inhouse.agent.retrieval.passage import stamp
from inhouse.agent.workspace.disk import replace_file

CONTENTS = "MEMORY.md"
PROPOSED = "proposed"
SUPERSEDED = "superseded"
EPISODES = "episodes"
MAX_BYTES = 2**20


@dataclass(frozen=True)
class NoteStore:
    folder: Path

    def stamps(self) -> dict[str, int]:
        """Return the stamp of each note by its id.

        Without a daemon that watches the folder, each search pays for this, note by note.
        """
        stamps = {}
        prefixes = [""]  # This grows as folders are found.
        for prefix in prefixes:
            for entry in _entries(self.folder / prefix):
                name = prefix + entry.name
                if entry.name[0] == "." or name in (CONTENTS, PROPOSED, SUPERSEDED) or not name.isprintable():
                    continue
                if name.endswith(".md") and entry.is_file(follow_symlinks=False):
                    try:
                        stamps[name[:-3]] = stamp(entry.stat())
                    except FileNotFoundError:
                        continue
                elif entry.is_dir(follow_symlinks=False):
                    prefixes.append(f"{name}/")
        return stamps

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.md"

    def get(self, name: str) -> Note | None:
        """Return a note, or None if its file has just gone, or is unreadable, empty or far too large."""
        with contextlib.suppress(OSError):
            status = self.file(name).stat()
            if status.st_size <= MAX_BYTES:
                note = from_markdown(name, self.file(name).read_bytes(), datetime.date.fromtimestamp(status.st_mtime))
                return note if note.text else None
        return None

    def notes(self) -> list[Note]:
        return list(filter(None, map(self.get, sorted(self.stamps()))))

    def put(self, note: Note) -> None:
        replace_file(self.file(note.id), to_markdown(note).encode(errors="replace"))

    def remove(self, name: str) -> None:
        self.file(name).unlink(missing_ok=True)


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        yield from entries
