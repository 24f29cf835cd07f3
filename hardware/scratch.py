"""Private folders in /tmp that last as long as their process, or else until the next one sweeps them up."""

import contextlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from inhouse.hardware.folder_lock import locked_folder


def folders(prefix: str) -> list[Path]:
    return list(Path("/tmp").glob(f"{prefix}*-*"))


@contextlib.contextmanager
def folder(prefix: str) -> Iterator[Path]:
    """Yield a new private folder, which stays locked until it is removed at the end of the block.

    It is in /tmp whatever TMPDIR says, since a socket's path holds about 100 bytes. systemd's cleaning of /tmp honours
    the lock.
    """
    _sweep(prefix)
    with contextlib.ExitStack() as stack:
        while True:  # Another process's sweep can take a folder in the moment before it is locked.
            made = Path(tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}-", dir="/tmp"))
            with contextlib.suppress(FileNotFoundError, BlockingIOError):
                stack.enter_context(locked_folder(made))
                if made.exists():
                    break
        stack.callback(remove, made)
        yield made


def _sweep(prefix: str) -> None:
    """Remove the folders that nobody holds. The pid in a name proves nothing, since another process may have it now."""
    for old in folders(prefix):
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
