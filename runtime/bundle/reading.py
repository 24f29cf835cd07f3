"""Checking every byte of a bundle against its manifest, and unpacking it in the same pass."""

import contextlib
import tarfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.hardware.units import in_units
from inhouse.models.progress import Progress
from inhouse.runtime.bundle import layout, parts, signing
from inhouse.runtime.bundle.manifest import (
    BOOT,
    COPY_AGAIN,
    PREAMBLE,
    SCRIPT,
    SEAL,
    Manifest,
    ManifestItem,
    decoded,
    escapes,
)

MOST_NAMED = 50
MOST_MEMBERS = 250_000


@dataclass(frozen=True)
class Verified:
    manifest: Manifest
    trust: str
    """This is a sentence about its signature."""


@dataclass(frozen=True, slots=True)
class _Member:
    item: ManifestItem
    header: int
    data: int


def verify(file: Path, signers: Path | None, progress: Progress, into: Path | None = None) -> Verified:
    """Check the bundle, and unpack it `into` a folder if one is given.

    Nothing is written until the manifest, its signer and every path have been accepted.
    """
    stream, size = parts.opened(file)
    with contextlib.closing(stream):
        script = stream.read(layout.SCRIPT_BYTES)
        members, end = _members(stream)
        found = {member.item.path: member for member in members}
        # After a header that cannot be read, the rest cannot be found.
        unread = "is missing" if end == size - len(layout.END) else "is missing, or its header or an earlier is damaged"
        _refuse(file, [f"{name} {unread}" for name in PREAMBLE if name not in found])
        text, signature, seal = (_at(stream, found[name].data, found[name].item.size) for name in PREAMBLE)
        due = layout.seal(text, signature)
        if seal != due:
            pairs = zip(PREAMBLE, (slice(0, 64), slice(80, 144), slice(None)), strict=True)
            _refuse(file, [next(f"{name} does not match {SEAL}" for name, at in pairs if seal[at] != due[at])])
        if signers:
            trust = f"It is signed by {signing.signer(text, signature, signers)}."
        else:
            trust = "It is signed: to check by whom, add --signers." if signature.strip() else "It is not signed."
        manifest = decoded(text)
        preamble = zip(PREAMBLE, (text, signature, seal), strict=True)
        items = [*(ManifestItem(name, len(data), layout.digest(data)) for name, data in preamble), *manifest.items]
        listed = {item.path for item in items}
        faults = list(dict.fromkeys([*escapes(items), *escapes([member.item for member in members])]))
        if layout.digest(script) != manifest.script_sha256:
            faults.append(f"{SCRIPT} has changed")
        faults += [f"{item.path} {unread}" for item in items if item.path not in found]
        faults += [f"{m.item.path} is extra" for m in members if m.item.path not in listed or found[m.item.path] != m]
        if not faults and (end != size - len(layout.END) or _at(stream, end, len(layout.END)) != layout.END):
            faults.append("the archive's end has changed")
        with progress.step(f"Verifying {file} ({in_units(size)})") as advance:
            for item in (item for item in items if item.path in found):
                is_kept = not faults and item.path not in (*PREAMBLE, *BOOT)
                with _sink(item, into if is_kept else None, lambda: advance(stream.tell() / size)) as write:
                    is_same = _same(stream, found[item.path], item, manifest.created, write)
                if not is_same:
                    faults.append(f"{item.path} has changed")
            _refuse(file, faults)
    return Verified(manifest, trust)


def _members(stream: parts.Stream) -> tuple[list[_Member], int]:
    """Return the archive's members as far as they can be read, and where the last one ends."""
    members: list[_Member] = []
    end = layout.SCRIPT_BYTES
    with (
        contextlib.suppress(tarfile.TarError, ValueError, RecursionError),
        tarfile.TarFile(fileobj=stream, encoding="utf-8") as tar,
    ):
        while len(members) < MOST_MEMBERS:
            info = tar.next()
            if not info or info.size < 0:
                break
            members.append(_Member(ManifestItem(info.name, info.size, link=info.linkname), end, info.offset_data))
            end = tar.offset
            tar.members.clear()  # type: ignore[attr-defined]
    return members, end


def _same(
    stream: parts.Stream, member: _Member, item: ManifestItem, created: int, write: Callable[[bytes], None]
) -> bool:
    if (item.size, item.link) != (member.item.size, member.item.link):
        return False
    header = layout.header(item, created)
    padding = layout.padding(item.size)
    return (
        _at(stream, member.header, len(header)) == header
        and (bool(item.link) or layout.pass_on(stream, item.size, write) == item.sha256)
        and stream.read(len(padding)) == padding
    )


@contextlib.contextmanager
def _sink(item: ManifestItem, folder: Path | None, tick: Callable[[], None]) -> Iterator[Callable[[bytes], None]]:
    if folder:
        (folder / item.path).parent.mkdir(parents=True, exist_ok=True)
        if item.link:
            (folder / item.path).symlink_to(item.link)
    if not folder or item.link:
        yield lambda _: tick()
        return
    with (folder / item.path).open("xb") as out:

        def write(chunk: bytes) -> None:
            out.write(chunk)
            tick()

        yield write
    (folder / item.path).chmod(0o755 if item.executable else 0o644)


def _at(stream: parts.Stream, position: int, size: int) -> bytes:
    stream.seek(position)
    return stream.read(size)


def _refuse(file: Path, faults: Sequence[str]) -> None:
    if faults:
        lines = list(faults[:MOST_NAMED])
        if len(faults) > MOST_NAMED:
            lines.append(f"and {len(faults) - MOST_NAMED} more")
        raise Problem("\n  ".join([f"{file} is damaged:", *(ascii(line[:500])[1:-1] for line in lines)]), COPY_AGAIN)
