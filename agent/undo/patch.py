"""Edits as a patch that git apply takes."""

import contextlib
import difflib
import io
import os
import stat
from collections.abc import Iterable, Iterator

from inhouse.agent.events import Edit, Version
from inhouse.agent.undo.plan import Conflict, chains, rewound
from inhouse.agent.undo.store import Store

COMPARED_BYTES = 2**20


def net(edits: Iterable[Edit], store: Store) -> Iterator[Edit]:
    """One for each name. What others did between two edits is left out, where it can be told apart."""
    for name, chain in chains(edits).items():
        before, after = chain[0].before, chain[-1].after
        with contextlib.suppress(Conflict):
            before = rewound(after, chain, store.merge)
        if before != after:
            yield Edit(name, before, after)


def patch(edits: Iterable[Edit], store: Store) -> Iterator[bytes]:
    """Line by line. A patch has no way to speak of a folder."""
    files = [part for edit in edits if not edit.path.endswith("/") for part in _of_one_type(edit)]
    contents = store.contents(side.blob for edit in files for side in (edit.before, edit.after) if side and side.blob)
    for edit in files:
        sides = (edit.before, edit.after)
        old, new = (b"" if not side else next(contents) if side.blob else None for side in sides)
        labels = [_quoted(prefix + os.fsencode(edit.path)) for prefix in (b"a/", b"b/")]
        then, now = map(_mode, sides)
        if old == new is not None and then == now:
            continue
        yield b"diff --git %b %b\n" % tuple(labels)
        if not (then and now):
            yield b"new file mode %o\n" % now if now else b"deleted file mode %o\n" % then
        elif then != now:
            yield from (b"old mode %o\n" % then, b"new mode %o\n" % now)
        labels = [label if side else b"/dev/null" for label, side in zip(labels, sides, strict=True)]
        if old is None or new is None or (old != new and not all(map(is_comparable, (old, new)))):
            yield b"Files %b and %b differ\n" % tuple(labels)
            continue
        before, after = (io.BytesIO(data).readlines() for data in (old, new))
        for line in difflib.diff_bytes(difflib.unified_diff, before, after, labels[0], labels[1]):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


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
    """As git reads it, and so that no name can forge a line."""
    is_printable = os.fsdecode(name).isprintable()
    if is_printable and not any(byte in name for byte in b' "\\'):
        return name
    plain = range(32, 256 if is_printable else 127)
    return b'"%b"' % b"".join(b"%c" % c if c in plain and c not in b'"\\' else b"\\%03o" % c for c in name)
