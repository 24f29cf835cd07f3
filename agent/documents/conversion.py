"""Converting a document to text in a process of its own, since a damaged file can crash or hang a parser."""

import json
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.documents.formats import CPU_SECONDS, READERS, Unreadable
from inhouse.agent.workspace.disk import read_file

MAX_BYTES = 128 * 2**20
WEB_PAGES = (".html", ".htm", ".xhtml")


@dataclass(frozen=True)
class Part:
    label: str
    """This is "page 3", "sheet Costs", "slide 2" or a heading. It is empty for what comes before any heading."""
    text: str


def suffix_of(name: str | Path) -> str:
    return Path(name).suffix.lower()


def is_document(name: str | Path) -> bool:
    """Say whether a file's name is that of a document. A web page is one."""
    return suffix_of(name) in READERS


def parts_of(file: Path) -> list[Part]:
    """Return a document's text, with its secrets unmasked, or raise Unreadable. The path must have no links in it."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise Unreadable(f"it is over {MAX_BYTES // 2**20} MiB")
        data = read_file(file, MAX_BYTES)
    except OSError as error:
        raise Unreadable(f"it cannot be opened ({error.strerror})") from error
    command = [sys.executable, "-P", "-m", "inhouse.agent.documents.formats", suffix_of(file)]
    result = subprocess.run(command, input=data, capture_output=True, cwd="/")
    if result.returncode == -signal.SIGXCPU:
        raise Unreadable(f"converting it takes over {CPU_SECONDS} seconds")
    if result.returncode:
        raise Unreadable("it is damaged, or too large to convert")
    answer = json.loads(result.stdout)
    if "refusal" in answer:
        raise Unreadable(answer["refusal"])
    return [Part(label, text) for label, text in answer["parts"]]
