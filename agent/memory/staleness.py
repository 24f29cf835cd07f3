"""The files that a note depends on, and whether they have changed since."""

import datetime
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from inhouse.agent.memory.note import Note
from inhouse.agent.workspace.files import MAX_FILE_BYTES

ABSENT = "absent"
MOST_FILES = 50
NAME = re.compile(r"[`\"']([^`\"'\n]{1,200})[`\"']|([\w./-]{0,200}\w)")


def fingerprints(project: Path, files: Iterable[Path]) -> dict[str, str]:
    """Return the files' fingerprints by their paths, which are relative if they lie in `project`."""
    chosen = list(dict.fromkeys(files))[:MOST_FILES]
    prints = {}
    for file in chosen:
        name = file.relative_to(project) if file.is_relative_to(project) else file
        prints[str(name)] = fingerprint(file)
    return prints


def named_in(text: str, folder: Path) -> list[Path]:
    """Return the files in `folder` whose paths are in `text`."""
    names = (name for quoted, bare in NAME.findall(text) for name in (quoted, bare, *quoted.split()))
    files = (Path(os.path.normpath(folder / name)) for name in names if re.search("[./A-Z]", name))
    return [file for file in files if file.is_relative_to(folder) and os.path.isfile(file)]


def changed(note: Note, project: Path) -> tuple[str, ...]:
    """Return the note's files that have changed. One with no fingerprint is judged by its date."""

    def differs(file: Path, known: str) -> bool:
        if known:
            return fingerprint(file) != known
        return not os.path.exists(file) or datetime.date.fromtimestamp(file.stat().st_mtime) > note.date

    return tuple(path for path, known in note.files.items() if differs(project / path, known))


def fingerprint(file: Path) -> str:
    """Return a hash of a file's content, or of its size and time if it is large."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return ABSENT
    status = file.stat()
    data = file.read_bytes() if status.st_size <= MAX_FILE_BYTES else f"{status.st_size} {status.st_mtime}".encode()
    return f"sha256-{hashlib.sha256(data).hexdigest()[:16]}"
