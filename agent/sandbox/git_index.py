"""git gives up on a diff if a tracked file cannot be read. So it is shown an index that says they have not changed."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from inhouse.agent.disk import read_file, replace_file
from inhouse.agent.sandbox.view import View, git_folder

HEADERS, ASSUME_UNCHANGED, MAX_BYTES = (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3"), 0x8000, 2**28


def excusing(view: View, hidden: Sequence[Path], copy: Path) -> Path | None:
    """Writes such an index to `copy`, if one is needed, and gives the place of the real one."""
    index = git_folder(view.top) / "index"
    with contextlib.suppress(OSError):
        if not any(map(index.is_relative_to, (view.root, *view.readable))):
            return None
        status, data = index.stat(), read_file(index, MAX_BYTES)
        body = data[:-20]
        for name in (os.fsencode(path.relative_to(view.top)) for path in hidden):
            # An entry's flags hold the length of its name, which follows them.
            old, new = ((len(name) | flag).to_bytes(2) + name + b"\0" for flag in (0, ASSUME_UNCHANGED))
            body = body.replace(old, new)
        if data.startswith(HEADERS) and body != data[:-20] and data[-20:] in (_sum(data[:-20]), bytes(20)):
            replace_file(copy, body + _sum(body))
            os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))  # git weighs its files' times against it.
            return index
    return None


def _sum(data: bytes) -> bytes:
    return hashlib.sha1(data, usedforsecurity=False).digest()
