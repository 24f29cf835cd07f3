"""A bundle's bytes: a shell script, and then a tar archive. Every byte follows from the manifest and the contents."""

import hashlib
import re
import tarfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from inhouse.runtime.bundle.manifest import MANIFEST, SIGNATURE, ManifestItem

SCRIPT_BYTES = SIGNATURE_BYTES = 8192
OPENING = b"#!/bin/sh\n# An inhouse bundle. To install it, run: sh THIS_FILE\n"
END = bytes(2 * tarfile.BLOCKSIZE)
CHUNK = 4 * 2**20
_HASHER = ThreadPoolExecutor(1)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def header(item: ManifestItem, created: int) -> bytes:
    info = tarfile.TarInfo(item.path)
    info.size = item.size
    info.mtime = created
    info.mode = 0o755 if item.executable else 0o644
    info.type = tarfile.SYMTYPE if item.link else tarfile.REGTYPE
    info.linkname = item.link
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8")


def padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def extent(items: Iterable[ManifestItem], created: int) -> int:
    return sum(len(header(item, created)) + item.size + len(padding(item.size)) for item in items)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def seal(manifest: bytes, signature: bytes) -> bytes:
    """Return the checksums that show damage to the two files which the manifest cannot vouch for."""
    return f"{digest(manifest)}  {MANIFEST}\n{digest(signature)}  {SIGNATURE}\n".encode()


def sealed_script(body: bytes) -> bytes:
    """Return the padded script, whose third line holds the digest of all that follows."""
    rest = body.ljust(SCRIPT_BYTES - len(OPENING) - len(f"SELF={digest(b'')}\n"), b"\n")
    return OPENING + f"SELF={digest(rest)}\n".encode() + rest


def script_figures(script: bytes) -> Mapping[str, int]:
    """Return the numbers that the script sets, or none if it is damaged."""
    is_whole = len(script) == SCRIPT_BYTES and sealed_script(script.split(b"\n", 3)[-1]) == script
    if not is_whole:
        return {}
    return {name.decode(): int(figure) for name, figure in re.findall(rb"(?m)^(\w+)=(\d+)$", script)}


def pass_on(source: Readable, size: int, write: Callable[[bytes], object]) -> str:
    """Copy the next `size` bytes, or as many as there are, to `write`, and return their SHA-256."""
    sha256 = hashlib.sha256()
    while size and (chunk := source.read(min(size, CHUNK))):
        size -= len(chunk)
        if len(chunk) < CHUNK:
            sha256.update(chunk)
            write(chunk)
        else:
            hashing = _HASHER.submit(sha256.update, chunk)
            write(chunk)
            hashing.result()
    return sha256.hexdigest()
