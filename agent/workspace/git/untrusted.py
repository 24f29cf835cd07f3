"""Reading and writing in a folder that a command may have filled with links, or may be changing just now."""

import contextlib
import os
import shutil
import stat
import uuid
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
FileStamp = tuple[int, int, int]
"""A file's inode, size and time of change."""


def stamp_of(status: os.stat_result) -> FileStamp:
    return status.st_ino, status.st_size, status.st_ctime_ns


@dataclass(frozen=True)
class UntrustedFolder:
    """No method follows a link. Names are relative to the folder, with slashes."""

    path: Path

    def files(self, folder: str = "", skipped: Collection[str] = ()) -> dict[str, FileStamp]:
        """Return the regular files at any depth below `folder`, but for those in the `skipped` folders."""
        found = dict[str, FileStamp]()
        folders = [f"{folder}/" if folder else ""]
        for prefix in folders:
            with contextlib.suppress(OSError), self._opened(prefix) as descriptor, os.scandir(descriptor) as entries:
                for entry in entries:
                    name = prefix + entry.name
                    if entry.is_dir(follow_symlinks=False) and name not in skipped:
                        folders.append(f"{name}/")
                    elif entry.is_file(follow_symlinks=False):
                        with contextlib.suppress(FileNotFoundError):
                            found[name] = stamp_of(entry.stat(follow_symlinks=False))
        return found

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[IO[bytes]]:
        folder, _, last = name.rpartition("/")
        with self._opened(folder) as parent:
            descriptor = os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise FileNotFoundError(f"{name} is not a regular file.")
        with os.fdopen(descriptor, "rb") as stream:
            yield stream

    def text(self, name: str) -> str | None:
        """Return a file's text, or None if there is no such regular file."""
        with contextlib.suppress(OSError), self.reading(name) as stream:
            return os.fsdecode(stream.read())
        return None

    @contextlib.contextmanager
    def writing(self, name: str, mode: int = 0o666) -> Iterator[IO[bytes]]:
        """Yield a draft, which takes the file's place at the end of the block."""
        folder, _, last = name.rpartition("/")
        draft = f".inhouse-{uuid.uuid4().hex}"
        with self._opened(folder, make=True) as parent:
            try:
                with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent), "wb") as new:
                    yield new
                os.replace(draft, last, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)

    def write(self, name: str, text: str | None, mode: int = 0o666) -> None:
        """Replace a file, or remove it if `text` is None."""
        if text is None:
            self.remove(name)
            return
        with self.writing(name, mode) as stream:
            stream.write(os.fsencode(text))

    def copy(self, name: str, destination: "UntrustedFolder", new_name: str) -> None:
        """Copy a file with its time, against which git weighs the times of an index's entries."""
        with self.reading(name) as source, destination.writing(new_name) as target:
            shutil.copyfileobj(source, target)
            target.flush()
            status = os.fstat(source.fileno())
            os.utime(target.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))

    def make_folder(self, name: str) -> None:
        with self._opened(name, make=True):
            pass

    def link(self, name: str, target: Path) -> None:
        """Make a symbolic link directly in the folder."""
        self.remove(name)
        with self._opened("") as parent:
            os.symlink(target, name, dir_fd=parent)

    def remove(self, name: str) -> None:
        """Remove a file, a link or a whole folder, if there is one."""
        folder, _, last = name.rpartition("/")
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._opened(folder) as parent:
            if stat.S_ISDIR(os.lstat(last, dir_fd=parent).st_mode):
                shutil.rmtree(last, dir_fd=parent)
            else:
                os.unlink(last, dir_fd=parent)

    def names(self) -> list[str]:
        with self._opened("") as descriptor:
            return os.listdir(descriptor)  # noqa: PTH208 (a path could be redirected)

    @contextlib.contextmanager
    def _opened(self, folder: str, *, make: bool = False) -> Iterator[int]:
        with contextlib.ExitStack() as stack:
            descriptor = os.open(self.path, FOLDER)
            stack.callback(os.close, descriptor)
            for name in filter(None, folder.split("/")):
                if make:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                descriptor = os.open(name, FOLDER, dir_fd=descriptor)
                stack.callback(os.close, descriptor)
            yield descriptor
