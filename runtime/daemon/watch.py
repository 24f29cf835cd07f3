"""Knowing that nothing in a folder has changed, without looking at each of its files."""

import ctypes
import os
import select
import uuid
from pathlib import Path

import psutil

CHANGES = 0xFC6
"""For inotify: modified, its attributes changed, moved, created or deleted."""
LOCAL = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"}
"""Of other file systems, the kernel may not see every change."""


class Watch:
    """The kernel queues its notice before the write returns, so no change is ever reported late."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._inode, self._notices = folder, folder.stat().st_ino, -1
        self.mark = ""
        """Unique to this watch, or empty if the folder cannot be watched."""
        libc = ctypes.CDLL(None)
        if hasattr(libc, "inotify_init1") and _is_local(folder):
            self._notices, places = libc.inotify_init1(os.O_CLOEXEC), [str(folder)]
            for place in places:  # Each is watched before it is listed, so that no new folder slips through.
                if libc.inotify_add_watch(self._notices, os.fsencode(place), CHANGES) < 0:
                    return
                try:
                    with os.scandir(place) as entries:
                        places += [e.path for e in entries if e.is_dir(follow_symlinks=False) and e.name[0] != "."]
                except OSError:
                    return
            self.mark = uuid.uuid4().hex

    @property
    def is_quiet(self) -> bool:
        if not self.mark:
            return True
        (notices := select.poll()).register(self._notices, select.POLLIN)
        return not notices.poll(0) and self._folder.stat().st_ino == self._inode

    def close(self) -> None:
        if self._notices >= 0:
            os.close(self._notices)


def _is_local(folder: Path) -> bool:
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next((kinds[place] for place in (folder, *folder.parents) if place in kinds), "") in LOCAL
