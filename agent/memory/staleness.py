"""The files that a note rests on, and whether they have changed since."""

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
    """By their paths from `project`, if they lie in it."""
    chosen = list(dict.fromkeys(files))[:MOST_FILES]
    return {str(f.relative_to(project) if f.is_relative_to(project) else f): fingerprint(f) for f in chosen}


def named_in(text: str, folder: Path) -> list[Path]:
    """The files in `folder` whose paths `text` gives."""
    names = (name for quoted, bare in NAME.findall(text) for name in (quoted, bare, *quoted.split()))
    files = (Path(os.path.normpath(folder / name)) for name in names if re.search("[./A-Z]", name))
    return [file for file in files if file.is_relative_to(folder) and os.path.isfile(file)]


def changed(note: Note, project: Path) -> tuple[str, ...]:
    def differs(file: Path, known: str) -> bool:
        if known:
            return fingerprint(file) != known
        return not os.path.exists(file) or datetime.date.fromtimestamp(file.stat().st_mtime) > note.date

    return tuple(path for path, known in note.files.items() if differs(project / path, known))


def fingerprint(file: Path) -> str:
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return ABSENT
    status = file.stat()
    data = file.read_bytes() if status.st_size <= MAX_FILE_BYTES else f"{status.st_size} {status.st_mtime}".encode()
    return f"sha256-{hashlib.sha256(data).hexdigest()[:16]}"
