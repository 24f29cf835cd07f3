"""Who can read inhouse's state, and whether its models are as they came."""

import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from inhouse.hardware.digests import file_sha256
from inhouse.models import shipped
from inhouse.models.metadata.gguf_file import parts_of
from inhouse.runtime.bundle.releases import manifest_of
from inhouse.runtime.config.paths import FILES, FOLDERS, Paths


@dataclass(frozen=True)
class Mode:
    path: str
    mode: str
    exposed: list[str]
    """These are the files there that another user can read."""


@dataclass(frozen=True)
class Checksum:
    path: str
    sha256: str
    record: Literal["matches", "differs", "none"]
    """How it compares with the checksum that was noted at the download, or in the manifest of its bundle."""


def modes(paths: Paths) -> list[Mode]:
    found = []
    for folder in filter(Path.exists, dict.fromkeys((paths.config, paths.data, paths.cache))):
        is_home = paths.cache.parent == folder  # It may hold other things than ours.
        inside = [folder / name for name in (*FOLDERS, *FILES)] if is_home else [folder]
        exposed = [str(file) for path in inside if _can_be_reached(path) for file in _readable(path)]
        found.append(Mode(str(folder), f"{stat.S_IMODE(folder.stat().st_mode):04o}", exposed))
    return found


def checksums(path: Path, recorded: Mapping[str, str]) -> Iterator[Checksum]:
    """Yield the checksums of a folder's files, or of a file and its further parts."""
    items = manifest_of(shipped.RELEASE).items if shipped.find() else ()
    bundled = {shipped.RELEASE / item.path: item.sha256 for item in items}
    for file in filter(Path.is_file, sorted(path.iterdir()) if path.is_dir() else map(Path, parts_of(str(path)))):
        digest = file_sha256(file)
        known = recorded.get(file.name) or bundled.get(file.resolve())
        if not known:
            yield Checksum(str(file), digest, "none")
        else:
            yield Checksum(str(file), digest, "matches" if known == digest else "differs")


def _can_be_reached(path: Path) -> bool:
    return os.path.exists(path) and all(parent.stat().st_mode & 0o011 for parent in path.parents)


def _readable(path: Path) -> Iterator[Path]:
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode) and mode & 0o011:
        yield from (file for entry in sorted(path.iterdir()) for file in _readable(entry))
    elif stat.S_ISREG(mode) and mode & 0o044:
        yield path
