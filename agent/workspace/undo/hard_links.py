"""Giving installed packages files of their own, where uv, pnpm or conda has linked them to a cache."""

import contextlib
import shutil
from pathlib import Path

from inhouse.agent.workspace.checkpoints.recorder import Checkpoints
from inhouse.agent.workspace.checkpoints.snapshot import path_of
from inhouse.agent.workspace.disk import replace_by_copy

SPARE_BYTES = 2**30
"""How much of the disk the copies leave free."""


def detach(checkpoints: Checkpoints) -> bool:
    """Replace such files by copies, so that no write reaches the cache. Return whether there were any."""
    names = list(filter(checkpoints.coverage.rebuildable_around, checkpoints.scanner.linked_from_elsewhere()))
    for name in names:
        file = Path(path_of(checkpoints.workspace.root, name))
        with contextlib.suppress(OSError):  # A file that stays linked is read-only to commands.
            if file.lstat().st_size + SPARE_BYTES <= shutil.disk_usage(file).free:
                replace_by_copy(file)
    return bool(names)
