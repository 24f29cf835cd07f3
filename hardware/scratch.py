"""Private folders in /tmp that last as long as their process, or else until the next one sweeps them up."""

import contextlib
import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from inhouse.hardware.folder_lock import locked_folder

TEMPORARY = Path("/tmp")
WATCHER = 'exec 3<&0; (read -r _ <&3 || { chmod -R u+rwx "$0"; rm -rf "$0" || { sleep 2; rm -rf "$0"; }; }) &'
"""Removes a folder if its input ends without a line. The killed process's children may still write for a moment."""


def folders(prefix: str, parent: Path = TEMPORARY) -> list[Path]:
    return list(parent.glob(f"{prefix}*-*"))


@contextlib.contextmanager
def folder(prefix: str, parent: Path = TEMPORARY) -> Iterator[Path]:
    """Yield a new private folder, which stays locked until it is removed at the end of the block.

    It is in /tmp whatever TMPDIR says, since a socket's path holds about 100 bytes. systemd's cleaning of /tmp honours
    the lock.
    """
    _sweep(prefix, parent)
    with contextlib.ExitStack() as stack:
        while True:  # Another process's sweep can take a folder in the moment before it is locked.
            made = Path(tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}-", dir=parent))
            with contextlib.suppress(FileNotFoundError, BlockingIOError):
                stack.enter_context(locked_folder(made))
                if made.exists():
                    break
        stack.callback(remove, made)
        yield made


@contextlib.contextmanager
def watched_folder(prefix: str, parent: Path = TEMPORARY) -> Iterator[Path]:
    """Yield a folder as `folder` does. If this process is killed, a small one of its own removes the folder at once."""
    with folder(prefix, parent) as made:
        theirs, ours = os.pipe()
        with open(ours, "wb", buffering=0) as line:  # noqa: PTH123
            with open(theirs, "rb") as watched:  # noqa: PTH123
                nowhere = subprocess.DEVNULL
                command = ["/bin/sh", "-c", WATCHER, str(made)]
                environment = {"PATH": os.defpath}
                subprocess.run(
                    command,
                    stdin=watched,
                    stdout=nowhere,
                    stderr=nowhere,
                    cwd="/",
                    env=environment,
                    start_new_session=True,
                )
            try:
                yield made
            finally:
                with contextlib.suppress(BrokenPipeError):
                    line.write(b"\n")


def _sweep(prefix: str, parent: Path) -> None:
    """Remove the folders that nobody holds. The pid in a name proves nothing, since another process may have it now."""
    for old in folders(prefix, parent):
        if re.fullmatch(r"\d+-[a-z0-9_]{8}", old.name.removeprefix(prefix)):
            with contextlib.suppress(OSError), locked_folder(old):
                remove(old)


def remove(top: Path) -> None:
    """Delete a folder if this user owns it, including the read-only folders in it. Go, for one, leaves such folders."""
    with contextlib.suppress(OSError):
        status = top.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            return
        for parent, names, _ in os.walk(top):
            for inner in (Path(parent, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)
