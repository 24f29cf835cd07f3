"""Writing a bundle in one pass. The manifest comes first, so its room is kept and filled in last."""

import contextlib
import io
import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.units import in_units
from inhouse.models.progress import Progress
from inhouse.runtime.bundle import layout, parts, signing
from inhouse.runtime.bundle.manifest import BOOT, MOST_BYTES, PREAMBLE, Manifest, ManifestItem, escapes

Source = Path | bytes | ManifestItem
"""A source is a file, a file's contents, or a link."""
BLANK = "0" * 64
SMALLEST_PART = 2**16


def tree(folder: Path, name: str) -> Iterator[tuple[str, Source]]:
    """Yield a folder's files under a name. A link that leaves the folder is replaced by the file that it leads to."""
    for path in sorted(folder.rglob("*")):
        place = f"{name}/{path.relative_to(folder)}"
        real = path.resolve()
        if path.is_symlink() and real.is_relative_to(folder.resolve()):
            yield place, ManifestItem(place, link=os.path.relpath(real, path.parent.resolve()))
        elif path.is_file():
            yield place, path


def require_vacant(file: Path) -> None:
    if not file.parent.is_dir():
        raise UsageProblem(f"There is no folder {file.parent}.", "Mount or make it first.")
    if not os.access(file.parent, os.W_OK):
        raise UsageProblem(f"You cannot write in {file.parent}.", "Name a file in another folder.")
    for taken in (file, file.with_name(f"{file.name}.001")):
        if os.path.lexists(taken):
            raise UsageProblem(f"{taken} exists.", "Name a new file, or delete that one first.")


def write(
    file: Path,
    about: Manifest,
    sources: Mapping[str, Source],
    progress: Progress,
    *,
    growth: int = 0,
    split: int | None = None,
    key: Path | None = None,
) -> list[Path]:
    """Write the bundle, and return its parts.

    `growth` is how much more room the installed release takes than the bundle's files do.
    """
    order = [*BOOT, *(path for path in sources if path not in BOOT)]
    draft = replace(about, script_sha256=BLANK, items=tuple(_described(path, sources[path]) for path in order))
    if fault := next(escapes(draft.items), None):
        raise Problem(f"{fault}.", "Remove it, and try again.")
    if len(draft.encoded()) > MOST_BYTES:
        raise Problem(f"{len(order)} files are too many for one bundle.", "Take fewer MCP servers.")
    start = layout.SCRIPT_BYTES + len(_preamble(draft, None))
    size = start + layout.extent(draft.items, about.created) + len(layout.END)
    part = min(split or size, size)
    _require_room(file, size, part)
    names = parts.names(file, size, part)
    drafts = [name.with_name(f".{name.name}.draft") for name in names]
    try:
        for each in drafts:
            each.write_bytes(b"")
        with (
            progress.step(f"Writing {file} ({in_units(size)})") as advance,
            contextlib.closing(parts.Stream(drafts, part, "r+b")) as out,
        ):

            def put(data: bytes) -> None:
                out.write(data)
                advance(out.tell() / size)

            out.seek(start)
            items = tuple(_packed(item, sources[item.path], about.created, put) for item in draft.items)
            out.write(layout.END)
            script = _script(replace(about, items=items), start, SIZE=size, PART=part, NEEDS=size + growth)
            out.seek(0)
            out.write(script + _preamble(replace(about, script_sha256=layout.digest(script), items=items), key))
            out.close()
            for each in drafts:
                parts.flush(each)
        for each, name in reversed(list(zip(drafts, names, strict=True))):
            each.rename(name)
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        cause = f"{file} was not written: {error.strerror}{place}."
        raise Problem(cause, "Check the disk and its free space, then try again.") from error
    finally:
        for each in drafts:
            each.unlink(missing_ok=True)
    return names


def _require_room(file: Path, size: int, part: int) -> None:
    if part < min(size, SMALLEST_PART) or size > part * parts.MOST_PARTS:
        least = max(SMALLEST_PART, -(-size // parts.MOST_PARTS))
        raise UsageProblem(
            f"The bundle's {in_units(size)} make too many parts.", f"Split at {in_units(least)} or more."
        )
    free = shutil.disk_usage(file.parent).free
    if free < size:
        raise Problem(
            f"The bundle needs {in_units(size)}, but {file.parent} has {in_units(free)} free.",
            "Free some space, or name a file on another disk.",
        )
    if part >= 2**32 and 0 < os.pathconf(file.parent, "PC_FILESIZEBITS") <= 32:
        raise Problem(f"The disk of {file.parent} cannot hold a file of {in_units(part)}.", "Add: --split fat32")


def _described(path: str, source: Source) -> ManifestItem:
    if isinstance(source, ManifestItem):
        return source
    if isinstance(source, bytes):
        return ManifestItem(path, len(source), BLANK)
    status = source.stat()
    return ManifestItem(path, status.st_size, BLANK, executable=bool(status.st_mode & 0o100))


def _packed(item: ManifestItem, source: Source, created: int, put: Callable[[bytes], None]) -> ManifestItem:
    put(layout.header(item, created))
    if isinstance(source, ManifestItem):
        return item
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as data:
        sha256 = layout.pass_on(data, item.size, put)
        if data.tell() != item.size or data.read(1):
            raise Problem(f"{source!s} changed while it was being packed.", "Try again.")
    put(layout.padding(item.size))
    return replace(item, sha256=sha256)


def _preamble(manifest: Manifest, key: Path | None) -> bytes:
    text = manifest.encoded()
    signature = (signing.sign(text, key) if key else b"").ljust(layout.SIGNATURE_BYTES, b"\n")
    if key and len(signature) > layout.SIGNATURE_BYTES:
        raise UsageProblem(f"The signature of {key} is too long.", "Use an Ed25519 key.")
    contents: Sequence[bytes] = (text, signature, layout.seal(text, signature))
    return b"".join(
        layout.header(ManifestItem(name, len(data)), manifest.created) + data + layout.padding(len(data))
        for name, data in zip(PREAMBLE, contents, strict=True)
    )


def _script(manifest: Manifest, start: int, **figures: int) -> bytes:
    places = []
    for item in manifest.items[: len(BOOT)]:
        places.append(f"{item.path} {start + len(layout.header(item, manifest.created))} {item.size} {item.sha256}")
        start += layout.extent([item], manifest.created)
    values = figures | {name.upper(): value for name, value in vars(manifest.platform).items()}
    lines = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
    text = files("inhouse.runtime.bundle").joinpath("install.sh").read_text()
    script = layout.sealed_script(
        text.replace("#FIGURES\n", f"{lines}BOOT={shlex.quote(chr(10).join(places))}\n").encode()
    )
    assert len(script) == layout.SCRIPT_BYTES
    return script
