"""SHA-256 digests of files, and short ones that name cache entries."""

import hashlib
from pathlib import Path


def file_sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def fingerprint(value: object, length: int = 8) -> str:
    """Return `length` hex digits that stand for the repr of `value`, which must be the same in every process."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:length]
