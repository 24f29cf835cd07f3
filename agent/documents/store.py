"""The text of each document that has been converted, kept until the document changes or goes."""

import bisect
import contextlib
import functools
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.documents.conversion import parts_of
from inhouse.agent.documents.formats import Unreadable
from inhouse.agent.workspace.disk import replace_file
from inhouse.agent.workspace.files import ToolError, Workspace

REFUSAL_SECONDS = 24 * 3600
"""A refused document is tried again after this long, since the cause may have been a lack of memory."""


@dataclass(frozen=True)
class Converted:
    file: Path
    """This holds the text, with its secrets unmasked."""
    labels: Sequence[tuple[int, str]]
    """Each part's label comes after the number of its first line, counted from 1."""
    refusal: str
    """This says why the document cannot be read, if it cannot."""

    def text(self) -> str:
        return self.file.read_text(encoding="utf-8")

    def label_at(self, line: int) -> str:
        place = bisect.bisect(self.labels, line, key=lambda pair: pair[0])
        return self.labels[place - 1][1] if place else ""


def stored(workspace: Workspace, file: Path) -> Converted | None:
    """Return a document's text if it has been converted as it is now. The caller must heed the rules."""
    entry = _entry(workspace, file)
    with contextlib.suppress(OSError, ValueError, KeyError):
        facts = json.loads((entry / "facts.json").read_bytes())
        age = time.time() - (entry / "text").stat().st_mtime
        if facts["version"] == _version(file) and not (facts["refusal"] and age > REFUSAL_SECONDS):
            return Converted(entry / "text", facts["labels"], facts["refusal"])
    return None


def converted(workspace: Workspace, path: str) -> Converted:
    """Return a document's text, converting it unless that has been done. Raise ToolError if it is off limits."""
    file = workspace.locate(path)
    if not file.is_file():
        raise ToolError(f"{path} is not a regular file.")
    if found := stored(workspace, file):
        return found
    version = _version(file)
    lines: list[str] = []
    labels = []
    refusal = ""
    try:
        for part in parts_of(file):
            labels.append((len(lines) + 1, part.label))
            lines += part.text.split("\n")
    except Unreadable as error:
        refusal = str(error)
    entry = _entry(workspace, file)
    entry.mkdir(parents=True, exist_ok=True)
    facts = {"document": str(file), "version": version, "labels": labels, "refusal": refusal}
    replace_file(entry / "text", "".join(f"{line}\n" for line in lines).encode())
    replace_file(entry / "facts.json", json.dumps(facts).encode())
    return Converted(entry / "text", labels, refusal)


def forget(workspace: Workspace, file: Path) -> None:
    shutil.rmtree(_entry(workspace, file), ignore_errors=True)


def _version(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_ino, status.st_ctime_ns, status.st_size]


def _entry(workspace: Workspace, file: Path) -> Path:
    folder = _pruned(workspace.document_texts) if workspace.document_texts else Path(_temporary_folder().name)
    return folder / hashlib.sha256(os.fsencode(file)).hexdigest()[:32]


@functools.cache
def _pruned(folder: Path) -> Path:
    """Return the folder, once the texts of documents that no longer exist have been deleted from it."""
    for facts in folder.glob("*/facts.json"):
        with contextlib.suppress(OSError, ValueError, KeyError):
            if not os.path.exists(json.loads(facts.read_bytes())["document"]):
                shutil.rmtree(facts.parent)
    return folder


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="inhouse-documents-")
