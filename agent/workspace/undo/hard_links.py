"""Giving installed packages files of their own, where uv, pnpm or conda has linked them to a cache."""

import contextlib
import os
import stat
from pathlib import Path

from inhouse.agent.workspace.checkpoints.recorder import Checkpoints
from inhouse.agent.workspace.checkpoints.snapshot import SIZE, path_of
from inhouse.agent.workspace.disk import read_file, replace_file

MAX_BYTES = 16 * 2**20
"""A larger file is not worth the disk space, and is kept from commands instead."""


def detach(checkpoints: Checkpoints) -> bool:
    """Replace such files by copies, so that no write reaches the cache. Say whether there were any."""
    names = [
        name
        for name in checkpoints.scanner.linked_from_elsewhere()
        if checkpoints.coverage.rebuildable(name) and checkpoints.last.stamps.get(name, (0, 0))[SIZE] <= MAX_BYTES
    ]
    for name in names:
        with contextlib.suppress(OSError):  # It then stays linked, and so is kept from commands.
            _replace_by_copy(Path(path_of(checkpoints.workspace.root, name)))
    return bool(names)


def _replace_by_copy(file: Path) -> None:
    """Keep its time too, by which Python and build tools judge what they have compiled."""
    status = file.lstat()
    replace_file(file, read_file(file, MAX_BYTES), stat.S_IMODE(status.st_mode), resolved=True)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
