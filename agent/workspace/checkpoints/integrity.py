"""Finding the damaged files among a git repository's objects, reading each only once for as long as it is unchanged."""

import contextlib
import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from inhouse.agent.workspace.disk import replace_file

OBJECT_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38}|pack/pack-[0-9a-f]{40}\.(pack|idx)")
CHUNK_BYTES = 2**20
DIGEST_BYTES = 20


def damaged_files(objects: Path, record: Path) -> list[Path]:
    """Return the files that do not match their checksums. `record` remembers those that did."""
    try:
        verified = dict(json.loads(record.read_bytes()))
    except (OSError, ValueError, TypeError):
        verified = {}
    sound = {}
    damaged = []
    for name, stamp in _stamps(objects):
        if verified.get(name) == stamp or _is_sound(objects / name):
            sound[name] = stamp
        else:
            damaged.append(objects / name)
    if sound != verified:
        replace_file(record, json.dumps(sound).encode())
    return damaged


def _stamps(objects: Path) -> Iterator[tuple[str, list[int]]]:
    for folder in filter(Path.is_dir, objects.iterdir()):
        for entry in os.scandir(folder):
            if OBJECT_FILE.fullmatch(name := f"{folder.name}/{entry.name}"):
                with contextlib.suppress(FileNotFoundError):
                    status = entry.stat()
                    yield name, [status.st_size, status.st_ctime_ns]


def _is_sound(file: Path) -> bool:
    """Return whether a file matches its checksum.

    A pack and its index end in their own digest. A loose object is named by that of what it inflates to.
    """
    digest = hashlib.sha1(usedforsecurity=False)
    with contextlib.suppress(OSError, zlib.error), file.open("rb") as stream:
        if file.suffix:
            left = file.stat().st_size - DIGEST_BYTES
            while left > 0 and (chunk := stream.read(min(left, CHUNK_BYTES))):
                digest.update(chunk)
                left -= len(chunk)
            return stream.read() == digest.digest()
        inflater = zlib.decompressobj()
        while chunk := stream.read(CHUNK_BYTES):
            digest.update(inflater.decompress(chunk))
        return inflater.eof and not inflater.unused_data and digest.hexdigest() == file.parent.name + file.name
    return False
