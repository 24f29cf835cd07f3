"""Listing a folder's files without a sandbox, for what comes before a turn."""

import contextlib
import os
import subprocess
from pathlib import Path

from inhouse.agent.tools.search import RIPGREP
from inhouse.hardware import programs

LISTING_SECONDS = 5


def project_files(folder: Path) -> list[str]:
    """Return the folder's files, less those that git ignores."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        command = [*RIPGREP, "--files", "--null"]
        found = subprocess.run(
            command,
            cwd=folder,
            env={"PATH": programs.host_path()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=LISTING_SECONDS,
        )
        return [name for name in os.fsdecode(found.stdout).split("\0") if name and name.isprintable()]
    return []
