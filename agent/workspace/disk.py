"""Reading a file, and writing it whole or not at all, while a command may be moving things about."""

import contextlib
import hashlib
import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

DRAFT = re.compile(r"\.inhouse-[0-9a-f]{32}")
"""The name of a file that is still being written."""
FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
UNFOLLOWED = os.O_NOFOLLOW | os.O_NONBLOCK


def read_file(file: Path, limit: int) -> bytes:
    """Read a file whose path has no links in it. A link that has appeared there since is an error."""
    with _folder(file.parent) as folder, os.fdopen(os.open(file.name, UNFOLLOWED, dir_fd=folder), "rb") as stream:
        return stream.read(min(limit, os.fstat(stream.fileno()).st_size)) or b""


def blob_id(data: bytes) -> str:
    """Return the id that git, and so a checkpoint, gives to a file with this content."""
    digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


def replace_file(
    file: Path, data: bytes, mode: int | None = None, *, in_place: bool = False, resolved: bool = False
) -> None:
    """Replace a file's content in one step.

    It keeps its owner, its extended attributes, and its mode unless one is given.

    A new file does not show through the old one's hard links, bind mounts or open descriptors, and most users cannot
    give it another owner. So with `in_place`, or to keep the owner, the old one is overwritten instead, once a draft
    has shown that there is room. `resolved` is as for `read_file`.
    """
    draft = f".inhouse-{uuid.uuid4().hex}"
    with _folder(file.parent if resolved else file.parent.resolve(), make=True) as folder:
        try:
            old: os.stat_result | None = os.stat(file.name, dir_fd=folder, follow_symlinks=not resolved)
        except FileNotFoundError:
            old = None
        try:
            is_private = old is not None or mode is not None
            with _opened(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, folder, 0o600 if is_private else 0o666) as new:
                _fill(new, data)
                is_alike = old is None or _take_on(new, file, old)
                if is_private:
                    os.fchmod(new, stat.S_IMODE(old.st_mode if old and mode is None else mode or 0))
            if in_place or (mode is None and not is_alike):
                with _opened(file.name, os.O_WRONLY | UNFOLLOWED, folder) as same:
                    os.unlink(draft, dir_fd=folder)
                    _fill(same, data)
            else:
                os.replace(draft, file.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def replace_by_copy(file: Path) -> None:
    """Give a file an inode of its own. It keeps its times, by which Python and build tools judge what is current."""
    draft = f".inhouse-{uuid.uuid4().hex}"
    with _folder(file.parent) as folder, os.fdopen(os.open(file.name, UNFOLLOWED, dir_fd=folder), "rb") as old:
        status = os.fstat(old.fileno())
        try:
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as new:
                shutil.copyfileobj(old, new)
                new.flush()
                _take_on(new.fileno(), file, status)
                os.fchmod(new.fileno(), stat.S_IMODE(status.st_mode))
                os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
            os.replace(draft, file.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def _fill(descriptor: int, data: bytes) -> None:
    with os.fdopen(descriptor, "wb", closefd=False) as stream:
        stream.write(data)
        stream.truncate()


def _take_on(draft: int, file: Path, old: os.stat_result) -> bool:
    """Give the draft the file's extended attributes and owner, and return whether the owner could be set."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            for name in os.listxattr(file, follow_symlinks=False):
                with contextlib.suppress(OSError):
                    os.setxattr(draft, name, os.getxattr(file, name, follow_symlinks=False))
    try:
        os.fchown(draft, old.st_uid, old.st_gid)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _opened(name: str, flags: int, folder: int | None, mode: int = 0) -> Iterator[int]:
    descriptor = os.open(name, flags, mode, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _folder(path: Path, *, make: bool = False) -> Iterator[int]:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(_opened("/", FOLDER, None))
        for name in path.parts[1:]:
            if make and not os.access(name, os.F_OK, dir_fd=folder):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            folder = stack.enter_context(_opened(name, FOLDER, folder))
        yield folder
