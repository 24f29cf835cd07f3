"""Edits as a patch that git apply takes."""

import contextlib
import itertools
import os
import stat
from collections.abc import Iterable, Iterator, Sequence

from inhouse.agent.events import Edit, Version
from inhouse.agent.workspace.checkpoints.snapshot import is_granted
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.undo.plan import Conflict, chains, rewound

COMPARED_BYTES = 2**20
FILES_AT_ONCE = 200


def net(edits: Iterable[Edit], store: Store) -> Iterator[Edit]:
    """Yield one edit for each name. What others did between two edits is left out, where it can be told apart."""
    for name, chain in chains(edits).items():
        before = chain[0].before
        after = chain[-1].after
        with contextlib.suppress(Conflict):
            before = rewound(after, chain, store.merge)
        if before != after:
            yield Edit(name, before, after)


def patch(edits: Iterable[Edit], store: Store) -> Iterator[bytes]:
    """Return a patch line by line. It has no way to speak of a folder, or of a file outside the workspace."""
    files = (part for edit in edits if is_in_patch(edit.path) for part in _of_one_type(edit))
    while batch := list(itertools.islice(files, FILES_AT_ONCE)):
        yield from _patch_of(batch, store)


def is_in_patch(name: str) -> bool:
    return not (name.endswith("/") or is_granted(name))


def texts(edits: Sequence[Edit], store: Store) -> Iterator[tuple[bytes | None, bytes | None]]:
    """Return each edit's old and new content.

    It is empty for no file, and None if it is binary, large or has no copy.
    """
    blobs = [side.blob for edit in edits for side in (edit.before, edit.after) if side and side.blob]
    small = store.at_most(blobs, COMPARED_BYTES)
    contents = store.contents(filter(small.__contains__, blobs))

    def text(side: Version | None) -> bytes | None:
        data = b"" if not side else next(contents) if side.blob in small else None
        return data if data is not None and is_comparable(data) else None

    return ((text(edit.before), text(edit.after)) for edit in edits)


def _patch_of(files: Sequence[Edit], store: Store) -> Iterator[bytes]:
    pairs = [None if old is None or new is None else (old, new) for old, new in texts(files, store)]
    hunks = store.hunks([pair or (b"", b"") for pair in pairs], context=3)
    for edit, pair, lines in zip(files, pairs, hunks, strict=True):
        sides = (edit.before, edit.after)
        is_same = bool(edit.before and edit.after and edit.before.blob and edit.before.blob == edit.after.blob)
        labels = [_quoted(prefix + os.fsencode(edit.path)) for prefix in (b"a/", b"b/")]
        then, now = map(_mode, sides)
        if is_same and then == now:
            continue
        yield b"diff --git %b %b\n" % tuple(labels)
        if not (then and now):
            yield b"new file mode %o\n" % now if now else b"deleted file mode %o\n" % then
        elif then != now:
            yield from (b"old mode %o\n" % then, b"new mode %o\n" % now)
        labels = [label if side else b"/dev/null" for label, side in zip(labels, sides, strict=True)]
        if not pair and not is_same:
            yield b"Files %b and %b differ\n" % tuple(labels)
        elif lines:
            yield from (b"--- %b\n" % labels[0], b"+++ %b\n" % labels[1])
            yield from (line + b"\n" for line in lines.split(b"\n")[:-1])


def _of_one_type(edit: Edit) -> list[Edit]:
    if edit.before and edit.after and stat.S_IFMT(edit.before.mode) != stat.S_IFMT(edit.after.mode):
        return [Edit(edit.path, edit.before, None), Edit(edit.path, None, edit.after)]
    return [edit]


def is_comparable(data: bytes) -> bool:
    return len(data) <= COMPARED_BYTES and b"\0" not in data


def _mode(version: Version | None) -> int:
    return git_mode(version) if version else 0


def git_mode(version: Version) -> int:
    return 0o120000 if stat.S_ISLNK(version.mode) else 0o100755 if version.mode & stat.S_IXUSR else 0o100644


def _quoted(name: bytes) -> bytes:
    """Quote a name as git does, so that no name can forge a line."""
    is_printable = os.fsdecode(name).isprintable()
    if is_printable and not any(byte in name for byte in b' "\\'):
        return name
    plain = range(32, 256 if is_printable else 127)
    return b'"%b"' % b"".join(b"%c" % c if c in plain and c not in b'"\\' else b"\\%03o" % c for c in name)
