"""The folder that holds every workspace's code index, and the deletion of those that are no longer needed."""

import contextlib
import os
import shutil
import time
from pathlib import Path

from inhouse.agent.workspace.disk import replace_file

OWNER = "workspace"
"""This file in an index's folder holds the path of its workspace."""
UNUSED_SECONDS = 90 * 24 * 3600


def claim(index: Path, workspace: Path) -> None:
    """Record that `workspace` uses `index` now, and delete the abandoned indexes beside it."""
    with contextlib.suppress(OSError):  # The index itself says what is wrong with a folder that cannot be written.
        index.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        index.mkdir(mode=0o700, exist_ok=True)
        replace_file(index / OWNER, os.fsencode(workspace))
    for other in index.parent.glob("*/"):
        with contextlib.suppress(OSError):
            if _is_abandoned(other):
                shutil.rmtree(other)
                Path(f"{other}.lock").unlink(missing_ok=True)


def owners(index: Path) -> list[Path]:
    """Return the workspaces of an index and of all those beside it."""
    return [Path(os.fsdecode(file.read_bytes())) for file in index.parent.glob(f"*/{OWNER}")]


def _is_abandoned(index: Path) -> bool:
    """Say whether the index's workspace is gone, or has not used it for a long time."""
    owner = index / OWNER
    if owner.exists() and not os.path.exists(owner.read_bytes()):
        return True
    return time.time() - index.stat().st_mtime > UNUSED_SECONDS
