"""One file's download, resumed and checked."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import httpx2

from inhouse.hardware.errors import Problem
from inhouse.hardware.units import in_units
from inhouse.models.progress import Advance, Progress

TRIES_WITHOUT_PROGRESS = 3
Get = Callable[[str, Mapping[str, str]], AbstractContextManager[httpx2.Response]]
"""Streams an address, with more headers."""


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    size: int
    digest: str
    """SHA-256, or git's blob id, which the hub gives for a small file."""


def fetch(file: RemoteFile, folder: Path, get: Get, progress: Progress, remedy: str) -> Path:
    """Fetch the rest of `file` into `folder`, where it is named by its digest so that two versions never mix."""
    part = folder / file.digest
    part.touch()
    with progress.step(f"Downloading {file.name} ({in_units(file.size)})") as advance:
        failures = 0
        while (before := part.stat().st_size) < file.size:
            try:
                _append(file, part, get, advance)
            except httpx2.TransportError:
                failures += part.stat().st_size <= before
                if failures >= TRIES_WITHOUT_PROGRESS:
                    raise
    with part.open("rb") as data:
        git_blob = hashlib.sha1(b"blob %d\0" % file.size)
        actual = hashlib.file_digest(data, hashlib.sha256 if len(file.digest) == 64 else lambda: git_blob).hexdigest()
    if actual != file.digest:
        part.unlink()
        raise Problem(f"{file.name} failed its checksum, and was deleted.", remedy)
    return part


def _append(file: RemoteFile, part: Path, get: Get, advance: Advance) -> None:
    have = part.stat().st_size
    with get(file.url, {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}) as response:
        response.raise_for_status()
        with part.open("ab" if response.status_code == httpx2.codes.PARTIAL_CONTENT else "wb") as out:
            for chunk in response.iter_bytes():
                out.write(chunk)
                advance(out.tell() / file.size)
                if out.tell() > file.size:
                    return
    if part.stat().st_size < file.size:  # Without a Content-Length, a cut looks like the end.
        raise httpx2.ReadError("the file ended early")
