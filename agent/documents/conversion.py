"""Converting a document to text in a process of its own, since a damaged file can crash or hang a parser."""

import base64
import json
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inhouse.agent.documents.formats import CPU_SECONDS, READERS, WEB_PAGES, Unreadable, read_parts
from inhouse.agent.workspace.disk import read_file

MAX_BYTES = 128 * 2**20
GZIP = ".gz"
SMALL_PAGE_BYTES = 2**18
"""A web page up to this size is converted in this process, which takes far less time than starting another."""
PLAIN_TEXT = (".md", ".markdown", ".mdx", ".rst", ".txt", ".adoc", ".org", ".tex", ".texi", ".pod")


@dataclass(frozen=True)
class Part:
    label: str
    """This is "page 3", "sheet Costs", "slide 2" or a heading. It is empty for what comes before any heading."""
    text: str


@dataclass(frozen=True)
class DrawnPage:
    png: bytes
    text: str
    """The page's text, with its secrets unmasked."""
    pages: int
    """How many pages the document has."""


def suffix_of(name: str | Path) -> str:
    return "." + str(name).rpartition(".")[2].lower() if "." in str(name) else ""


def uncompressed(name: str | Path) -> str:
    """Return a name without the suffix that gzip adds."""
    return str(name)[: -len(GZIP)] if suffix_of(name) == GZIP else str(name)


def is_prose(name: str) -> bool:
    """Say whether a file's name is that of plain text which is written for people."""
    return suffix_of(name) in PLAIN_TEXT or name.rpartition("/")[2] in ("README", "README.Debian")


def is_document(name: str | Path) -> bool:
    """Say whether a file's name is that of a document. A web page is one, and so is prose that gzip has compressed."""
    return suffix_of(uncompressed(name)) in READERS or (suffix_of(name) == GZIP and is_prose(uncompressed(name)))


def is_web_page(name: str | Path) -> bool:
    return suffix_of(name) in WEB_PAGES


def is_binary_document(name: str | Path) -> bool:
    """Say whether a file's name is that of a PDF or an Office file, which has no source to read or edit."""
    return suffix_of(uncompressed(name)) in READERS and not is_web_page(uncompressed(name))


def parts_of(file: Path) -> list[Part]:
    """Return a document's text, with its secrets unmasked, or raise Unreadable. The path must have no links in it."""
    data = _content(file)
    if is_web_page(file) and len(data) <= SMALL_PAGE_BYTES:
        return [Part(label, text) for label, text in read_parts(suffix_of(file), data)]
    return [Part(label, text) for label, text in _converted(data, suffix_of(uncompressed(file)))["parts"]]


def drawn_page(file: Path, number: int) -> DrawnPage:
    """Return a PDF's page as a picture, or raise Unreadable. The path must have no links in it."""
    answer = _converted(_content(file), ".pdf", str(number))
    return DrawnPage(base64.b64decode(answer["png"]), answer["text"], answer["pages"])


def _content(file: Path) -> bytes:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise Unreadable(f"it is over {MAX_BYTES // 2**20} MiB")
        return read_file(file, MAX_BYTES)
    except OSError as error:
        raise Unreadable(f"it cannot be opened ({error.strerror})") from error


def _converted(data: bytes, *arguments: str) -> Any:
    command = [sys.executable, "-P", "-m", "inhouse.agent.documents.formats", *arguments]
    result = subprocess.run(command, input=data, capture_output=True, cwd="/", process_group=0)  # Not hit by Ctrl-C.
    if result.returncode == -signal.SIGXCPU:
        raise Unreadable(f"converting it takes over {CPU_SECONDS} seconds")
    if result.returncode:
        raise Unreadable("it is damaged, or too large to convert")
    answer = json.loads(result.stdout)
    if "refusal" in answer:
        raise Unreadable(answer["refusal"])
    return answer
