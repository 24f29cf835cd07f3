"""The workspace's files as a corpus. They are read as the agent's tools read them, within the same bounds."""

import contextlib
import json
import os
import re
import stat
from collections.abc import Collection
from dataclasses import dataclass

from inhouse.agent.code.chunks import chunks
from inhouse.agent.code.symbols import Symbol, symbols
from inhouse.agent.documents.conversion import is_binary_document
from inhouse.agent.documents.store import Converted, converted, stored
from inhouse.agent.retrieval.passage import Document, stamp
from inhouse.agent.text.lines import lines_of
from inhouse.agent.workspace.files import ToolError, Workspace

MAX_BYTES = 2**20
LEFT_OUT = re.compile(
    r"""(?ix) (?:^|/) (?: \.env (?:\..*)? | \.netrc | \.npmrc | \.pypirc | id_(?:rsa|dsa|ecdsa|ed25519) | go\.sum ) $
    | \. (?: pem | key | lock | map | svg | min\.js | min\.css ) $ | -lock\. (?: json | yaml ) $"""
)
"""This matches files of keys, which must not be copied into an index, and generated files."""


@dataclass(frozen=True)
class Sources:
    workspace: Workspace
    names: Collection[str]
    converts: bool = True
    """If this is false, a document counts as empty until something else has converted it, which can take seconds."""

    def stamps(self) -> dict[str, int]:
        """Return the stamps of the files to index. They are read in this order: shallow ones first, documents last."""
        stamps = {}
        for name in sorted(self.names, key=lambda name: (is_binary_document(name), name.count("/"), name)):
            with contextlib.suppress(OSError):
                status = os.lstat(f"{self.workspace.root}/{name}")
                wanted = name.isprintable() and not LEFT_OUT.search(name) and self._may_be_read(name)
                if not (wanted and stat.S_ISREG(status.st_mode)):
                    continue
                if is_binary_document(name):
                    stamps[name] = stamp(status) if self.converts or self._stored(name) else 0
                elif status.st_size <= MAX_BYTES:
                    stamps[name] = stamp(status)
        return stamps

    def _may_be_read(self, name: str) -> bool:
        """Say whether the rules allow reading a file. This is asked each time, so that the index follows them."""
        names = f"{self.workspace.root}/{name}".split("/")
        is_suspect = any(map(self.workspace.policy.suspect_names.fullmatch, names))
        return not is_suspect or self.workspace.restriction(name).decision == "allow"

    def _stored(self, name: str) -> Converted | None:
        return stored(self.workspace, self.workspace.root / name)

    def refusals(self) -> dict[str, str]:
        """Return the reason for each document that has turned out to be unreadable."""
        found = {name: self._stored(name) for name in filter(is_binary_document, self.names) if self._may_be_read(name)}
        return {name: document.refusal for name, document in found.items() if document and document.refusal}

    def lines(self, name: str) -> list[str]:
        with contextlib.suppress(ToolError, OSError):
            if is_binary_document(name):
                is_at_hand = self.converts or self._stored(name)
                return (
                    lines_of(self.workspace.masks.masked(converted(self.workspace, name).text())) if is_at_hand else []
                )
            return lines_of(self.workspace.read(name).encode(errors="replace").decode())
        return []

    def read(self, name: str) -> Document:
        """Return a file's passages, with a summary that lists its symbols and their lines."""
        lines = self.lines(name)
        if not lines:
            return Document()
        if is_binary_document(name):
            return Document(list(chunks(name, lines, parts_as_symbols(self._stored(name), len(lines), self.workspace))))
        found = symbols(name, lines)
        return Document(list(chunks(name, lines, found)), json.dumps([(s.name, s.lines.start + 1) for s in found]))


def parts_as_symbols(document: Converted | None, length: int, workspace: Workspace) -> list[Symbol]:
    """Return the pages, sheets, slides or sections of a document whose text has `length` lines."""
    labels = [(start, label) for start, label in document.labels if start <= length] if document else []
    stops = [*(start - 1 for start, _ in labels), length][1:]
    masked = workspace.masks.masked
    return [Symbol(masked(label), range(start - 1, stop)) for (start, label), stop in zip(labels, stops, strict=True)]
