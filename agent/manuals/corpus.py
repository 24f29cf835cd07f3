"""The manuals' pages as a corpus. A page's name in the index is its absolute path."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from inhouse.agent.code.chunks import chunks
from inhouse.agent.code.sources import parts_as_symbols
from inhouse.agent.code.symbols import Symbol, symbols
from inhouse.agent.documents.conversion import is_document, is_prose, uncompressed
from inhouse.agent.documents.store import converted
from inhouse.agent.retrieval.passage import Document, stamp
from inhouse.agent.text.lines import lines_of
from inhouse.agent.workspace.files import ToolError, Workspace

OTHER_COMPRESSION = re.compile(r"\.(bz2|xz|zst|lz|zip|Z)$")
NO_PAGE = re.compile(r"\..*|_sources|_static|node_modules|genindex.*\.html")
"""These are hidden names, and what Sphinx generates beside a manual's pages."""


@dataclass(frozen=True)
class Manual:
    name: str
    path: Path
    """This is a folder or one file, with no link in its path."""

    @property
    def folder(self) -> Path:
        return self.path.parent if os.path.isfile(self.path) else self.path

    @property
    def is_missing(self) -> bool:
        """Say whether it is gone. A link in its place could lead anywhere, and the agent may have made it."""
        return not os.path.exists(self.path) or os.path.realpath(self.path) != str(self.path)

    def pages(self) -> Iterator[os.DirEntry[str]]:
        """Yield the files that are documents or prose. No link is followed."""
        return (entry for entry in self.entries() if not _why_left_out(entry))

    def entries(self) -> Iterator[os.DirEntry[str]]:
        """Yield the pages, and what a search must name since it cannot be read as one."""
        if self.is_missing:
            return
        only = self.path.name if self.path.is_file() else ""
        folders = [self.folder]
        for folder in folders:
            for entry in _pages_and_folders(folder, only):
                if entry.is_symlink() and Path(os.path.realpath(entry)).is_relative_to(self.path):
                    continue  # It is found under its real name.
                if entry.is_dir(follow_symlinks=False) and not _why_left_out(entry):
                    folders.append(Path(entry))
                else:
                    yield entry


def _pages_and_folders(folder: Path, only: str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(OSError):
        entries = {entry.name: entry for entry in os.scandir(folder) if only in ("", entry.name)}
        for name, entry in entries.items():
            plain = OTHER_COMPRESSION.sub("", uncompressed(name))
            is_source = f"{plain.rpartition('.')[0]}.html" in entries  # The page that was made from it says the same.
            is_page = is_document(plain) or (is_prose(plain) and not is_source)
            is_wanted = name.isprintable() and not NO_PAGE.fullmatch(name)
            is_folder = os.path.isdir(entry)  # noqa: PTH112  # The others raise for a link that cannot be followed.
            if is_wanted and (is_folder or (is_page and (entry.is_symlink() or entry.is_file()))):
                yield entry


def _why_left_out(entry: os.DirEntry[str] | Path) -> str:
    """Return why a page or folder is not taken, or nothing if it is."""
    if entry.is_symlink():
        return "it links to a place outside the manual, which inhouse docs add can add"
    if entry.is_dir():
        return "" if os.access(entry, os.R_OK | os.X_OK) else "it is a folder that cannot be opened"
    return "it is compressed, and not by gzip, so it must be unpacked" if OTHER_COMPRESSION.search(entry.name) else ""


@dataclass(frozen=True)
class ManualCorpus:
    manuals: Sequence[Manual]
    document_texts: Path

    def stamps(self) -> dict[str, int]:
        stamps = {}
        for manual in self.manuals:
            for page in manual.entries():
                with contextlib.suppress(OSError):
                    stamps[page.path] = stamp(page.stat(follow_symlinks=False))
        return stamps

    def read(self, name: str) -> Document:
        """Return a page's passages. If it cannot be read, its summary says why."""
        try:
            lines, sections = self.text_of(name)
        except ToolError as error:
            return Document(summary=str(error))
        manual = self._manual_of(name)
        return Document(list(chunks(f"{manual.name}/{Path(name).relative_to(manual.folder)}", lines, sections)))

    def text_of(self, name: str) -> tuple[list[str], list[Symbol]]:
        """Return a page's lines, as `read` numbers them, and its sections. A ToolError says why not."""
        workspace = self._workspaces[self._manual_of(name)]
        if reason := _why_left_out(Path(name)):
            raise ToolError(reason)
        try:
            if not is_document(name):
                lines = lines_of(workspace.read(name).encode(errors="replace").decode())
                return lines, symbols(name, lines)
            document = converted(workspace, name)
        except OSError as error:
            raise ToolError(f"it cannot be opened ({error.strerror})") from error
        except ToolError as error:
            raise ToolError(str(error).replace(name, "it").partition(". ")[0].rstrip(".")) from error
        if document.refusal:
            raise ToolError(document.refusal)
        lines = lines_of(workspace.masks.masked(document.text()))
        return lines, parts_as_symbols(document, len(lines), workspace)

    @cached_property
    def _workspaces(self) -> dict[Manual, Workspace]:
        return {manual: Workspace(manual.folder, document_texts=self.document_texts) for manual in self.manuals}

    def _manual_of(self, name: str) -> Manual:
        for manual in self.manuals:
            if Path(name).is_relative_to(manual.path):
                return manual
        raise ToolError("it is no longer on the shelf")
