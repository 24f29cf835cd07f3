"""Putting files, links and folders in place, byte for byte, and never through a link."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from inhouse.agent.events import Version
from inhouse.agent.workspace.checkpoints.snapshot import CHANGED, MODE, SIZE, Snapshot, Stamp
from inhouse.agent.workspace.disk import replace_file

Contents = Callable[[Iterable[str]], Iterator[bytes]]


def place(
    root: Path, targets: Mapping[str, Version | None], now: Snapshot, contents: Contents, moves: Mapping[str, str] = {}
) -> dict[str, str]:
    """Replace only what is still as `now` has it. Return the names that failed, each with the reason.

    A name in `moves` is not written, but gets the file that is named there.
    """
    failures: dict[str, str] = {}
    names = sorted(targets.keys() - moves.keys() - set(moves.values()))
    wanted = {name: target for name in names if (target := targets[name])}
    files = {name: target for name, target in wanted.items() if target.blob}

    def attempt(name: str, action: Callable[..., object], *arguments: object) -> None:
        path = root / name
        folder = path if name.endswith("/") else path.parent
        try:
            if os.path.realpath(folder) != str(folder):
                raise OSError(0, "A link is in the way")
            if not (name.endswith("/") or _is_as_stamped(path, now.stamps.get(name))):
                raise OSError(0, "It has just been changed")
            action(path, *arguments)
        except OSError as error:
            failures[name] = error.strerror or str(error)

    for name in names:  # A read-only folder would keep its files from being replaced.
        if name.endswith("/") and name in now.stamps:
            attempt(name, Path.chmod, stat.S_IMODE(now.stamps[name][MODE]) | stat.S_IRWXU)
    for name, present_name in moves.items():
        attempt(name, _move_here, root / present_name)
    # Deleting comes first, from the inside out, so that a file can return to where a folder or link was put.
    for name in reversed(names):
        if name not in wanted:
            attempt(name, Path.rmdir if name.endswith("/") else Path.unlink)
    for (name, target), data in zip(files.items(), contents(target.blob for target in files.values()), strict=True):
        attempt(name, _write, data, target.mode)
    for name in reversed(wanted):
        if name not in files:
            attempt(name, _make_folder, wanted[name].mode)
    return failures


def _is_as_stamped(path: Path, stamp: Stamp | None) -> bool:
    try:
        found = path.lstat()
    except FileNotFoundError:
        return stamp is None
    # Removing one hard link moves the others' time of change, but not their time of writing.
    written = min(found.st_mtime_ns, found.st_ctime_ns)
    return stamp is not None and (found.st_size, found.st_ino) == stamp[SIZE:CHANGED] and written <= stamp[CHANGED]


def _write(path: Path, data: bytes, mode: int) -> None:
    if stat.S_ISLNK(mode) or path.is_symlink():
        path.unlink(missing_ok=True)
    if stat.S_ISLNK(mode):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(data)
    else:
        replace_file(path, data, stat.S_IMODE(mode), in_place=_can_overwrite(path, mode))


def _can_overwrite(path: Path, mode: int) -> bool:
    """Say whether a file can be put back in place, where a mount of it shows that too. A running program cannot."""
    if not os.access(path, os.W_OK) or mode & stat.S_IXUSR:
        return False
    status = path.lstat()
    return status.st_nlink == 1 and status.st_mode == mode


def _move_here(path: Path, source: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    source.rename(path)


def _make_folder(path: Path, mode: int) -> None:
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(stat.S_IMODE(mode))
