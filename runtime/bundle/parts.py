"""A bundle as one stream of bytes, whether it lies in one file or in numbered parts."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.runtime.bundle import layout
from inhouse.runtime.bundle.manifest import COPY_AGAIN, MOST_BYTES, SCRIPT

MOST_PARTS = 999


def names(file: Path, size: int, part: int) -> list[Path]:
    if size <= part:
        return [file]
    return [file.with_name(f"{file.name}.{at + 1:03}") for at in range(-(-size // part))]


class Stream:
    """One stream over files that exist, of which all but the last hold `part` bytes. One is open at a time."""

    def __init__(self, files: Sequence[Path], part: int, mode: str = "rb") -> None:
        self._files = files
        self._part = part
        self._mode = mode
        self._position = 0
        self._index = 0
        self._open = files[0].open(mode)

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self._position = position

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MOST_BYTES:
            raise Problem(f"The bundle has a header or a manifest of {size} bytes, which is too long.", COPY_AGAIN)
        return b"".join(self._open.read(length) for length in self._spans(size))

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        for length in self._spans(len(data)):
            self._open.write(rest[:length])
            rest = rest[length:]

    def close(self) -> None:
        self._open.close()

    def _spans(self, size: int) -> Iterator[int]:
        """Seek to each stretch of the next `size` bytes that lies in one file, and yield its length."""
        while size:
            index, offset = divmod(self._position, self._part)
            if not 0 <= index < len(self._files):
                return
            if index != self._index:
                self._open.close()
                self._open = self._files[index].open(self._mode)
                self._index = index
            self._open.seek(offset)
            length = min(size, self._part - offset)
            yield length
            self._position += length
            size -= length


def opened(file: Path) -> tuple[Stream, int]:
    """Return the bundle's stream and its size. `file` is the whole, any part, or the name that the parts share."""
    base = file.with_suffix("") if re.fullmatch(r"\.\d{3}", file.suffix) else file
    first = base.with_name(f"{base.name}.001") if base.name else base
    start = file if file.is_file() and (base == file or _starts_a_bundle(file)) else first
    if not start.is_file():
        if file.is_file() or first.with_suffix(".002").is_file():
            raise Problem(f"{first} is missing.", "Put all the bundle's parts in one folder.")
        raise UsageProblem(f"There is no file at {file}.", "Name a bundle, or its first part.")
    with start.open("rb") as data:
        script = data.read(layout.SCRIPT_BYTES)
    figures = layout.script_figures(script)
    size = figures.get("SIZE", 0)
    part = figures.get("PART", 0)
    if not size or not part or size > part * MOST_PARTS:
        if b"inhouse" not in script:
            raise Problem(f"{start} is not an inhouse bundle.", COPY_AGAIN)
        fault = "is truncated" if len(script) < layout.SCRIPT_BYTES else f"is damaged: {SCRIPT} has changed"
        raise Problem(f"{start} {fault}.", COPY_AGAIN)
    part = part if start == first and start.stat().st_size != size else size  # The parts may have been joined.
    files = names(base, size, part) if part < size else [start]
    if absent := [str(each) for each in files if not each.is_file()]:
        raise Problem(f"{', '.join(absent)}: missing, of {len(files)} parts.", "Put them all in one folder.")
    for at, each in enumerate(files):
        found = each.stat().st_size
        due = min(part, size - at * part)
        if found != due:
            fault = "is truncated" if found < due else "is too long"
            raise Problem(f"{each} {fault}: it has {found} bytes, and should have {due}.", COPY_AGAIN)
    return Stream(files, part), size


def flush(file: Path) -> None:
    """Write the file through to its disk, since a stick may be pulled out as soon as the command ends."""
    with file.open("rb") as data:
        os.fsync(data.fileno())


def _starts_a_bundle(file: Path) -> bool:
    with file.open("rb") as data:
        return data.read(len(layout.OPENING)) == layout.OPENING
