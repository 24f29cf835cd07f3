"""One file's download, resumed and checked."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import httpx2

from inhouse.hardware.digests import file_sha256
from inhouse.hardware.errors import Problem
from inhouse.hardware.units import in_units
from inhouse.models.fetching.retries import patiently
from inhouse.models.progress import Advance, Progress

TRIES_WITHOUT_PROGRESS = 3
Get = Callable[[str, Mapping[str, str]], AbstractContextManager[httpx2.Response]]
"""A function that streams a URL, sending the given extra headers."""


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    size: int
    digest: str
    """The file's SHA-256, or git's blob id, which the hub gives for a small file."""


def fetch(file: RemoteFile, folder: Path, get: Get, progress: Progress, remedy: str) -> Path:
    """Fetch the rest of `file` into `folder`, where it is named by its digest so that two versions never mix."""
    part = folder / file.digest
    part.touch()
    with progress.step(f"Downloading {file.name} ({in_units(file.size)})") as advance:
        failures = 0
        while (before := part.stat().st_size) < file.size:
            try:
                patiently(lambda: _append(file, part, get, advance), progress.note)
            except httpx2.TransportError:
                if part.stat().st_size <= before:
                    failures += 1
                if failures >= TRIES_WITHOUT_PROGRESS:
                    raise
    if _digest(part, file) != file.digest:
        part.unlink()
        raise Problem(f"{file.name} failed its checksum, and was deleted.", remedy)
    return part


def _digest(part: Path, file: RemoteFile) -> str:
    """Return the digest of `part`, of the same kind as the one that `file` has."""
    if len(file.digest) == 64:
        return file_sha256(part)
    with part.open("rb") as data:
        return hashlib.file_digest(data, lambda: hashlib.sha1(b"blob %d\0" % file.size)).hexdigest()


def _append(file: RemoteFile, part: Path, get: Get, advance: Advance) -> None:
    have = part.stat().st_size
    headers = {"Accept-Encoding": "identity"}
    if have:
        headers["Range"] = f"bytes={have}-"
    with get(file.url, headers) as response:
        response.raise_for_status()
        with part.open("ab" if response.status_code == httpx2.codes.PARTIAL_CONTENT else "wb") as out:
            for chunk in response.iter_bytes():
                out.write(chunk)
                advance(out.tell() / file.size)
                if out.tell() > file.size:
                    return
    if part.stat().st_size < file.size:  # Without a Content-Length, a cut looks like the end.
        raise httpx2.ReadError("the file ended early")
