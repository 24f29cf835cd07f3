"""Private folders in /tmp that last as long as their process, or else until the next one sweeps them up."""

import contextlib
import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil


def folders(prefix: str) -> list[Path]:
    return list(Path("/tmp").glob(f"{prefix}*-*"))


@contextlib.contextmanager
def folder(prefix: str) -> Iterator[Path]:
    """In /tmp whatever TMPDIR says, since a socket's path holds about 100 bytes."""
    for old in folders(prefix):
        owner = old.name.removeprefix(prefix).partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            with contextlib.suppress(OSError), _locked(old):
                remove(old)
    made = Path(tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}-", dir="/tmp"))
    with _locked(made):
        try:
            yield made
        finally:
            remove(made)


def remove(top: Path) -> None:
    """Only a folder of this user's, but with all that is read-only in it: Go, for one, leaves such folders."""
    with contextlib.suppress(OSError):
        if not stat.S_ISDIR((status := top.lstat()).st_mode) or status.st_uid != os.geteuid():
            return
        for parent, names, _ in os.walk(top):
            for inner in (Path(parent, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)


@contextlib.contextmanager
def _locked(place: Path) -> Iterator[None]:
    """An owner in another process namespace shows only by this. So it does to systemd's cleaning of /tmp."""
    handle = os.open(place, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)
