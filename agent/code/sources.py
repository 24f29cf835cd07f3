"""The workspace's files as a corpus. They are read as the agent's tools read them, within the same bounds."""

import contextlib
import json
import os
import re
import stat
from collections.abc import Collection
from dataclasses import dataclass

from inhouse.agent.code.chunks import chunks
from inhouse.agent.code.symbols import symbols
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

    def stamps(self) -> dict[str, int]:
        """Return the stamps of the files to index. Shallow files come first, since they are read in this order."""
        stamps = {}
        for name in sorted(self.names, key=lambda name: (name.count("/"), name)):
            with contextlib.suppress(OSError):
                status = os.lstat(f"{self.workspace.root}/{name}")
                wanted = name.isprintable() and not LEFT_OUT.search(name) and self._may_be_read(name)
                if wanted and stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES:
                    stamps[name] = stamp(status)
        return stamps

    def _may_be_read(self, name: str) -> bool:
        """Say whether the rules allow reading a file. This is asked each time, so that the index follows them."""
        names = f"{self.workspace.root}/{name}".split("/")
        is_suspect = any(map(self.workspace.policy.suspect_names.fullmatch, names))
        return not is_suspect or self.workspace.restriction(name).decision == "allow"

    def lines(self, name: str) -> list[str]:
        with contextlib.suppress(ToolError, OSError):
            return lines_of(self.workspace.read(name).encode(errors="replace").decode())
        return []

    def read(self, name: str) -> Document:
        """Return a file's passages, with a summary that lists its symbols and their lines."""
        lines = self.lines(name)
        if not lines:
            return Document()
        found = symbols(name, lines)
        return Document(list(chunks(name, lines, found)), json.dumps([(s.name, s.lines.start + 1) for s in found]))
