"""Knowing that nothing in a folder has changed, without looking at each of its files."""

import ctypes
import os
import select
import uuid
from pathlib import Path

import psutil

CHANGES = 0xFC6
"""The inotify mask for a file that is modified, moved, created or deleted, or whose attributes change."""
LOCAL = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"}
"""The file systems on which the kernel sees every change."""


class Watch:
    """An inotify watch on a folder. The kernel queues its notice before a write returns, so none is reported late."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._inode = folder.stat().st_ino
        self._notices = -1
        self.mark = ""
        """The mark is unique to this watch, or empty if the folder cannot be watched."""
        libc = ctypes.CDLL(None)
        if hasattr(libc, "inotify_init1") and _is_local(folder):
            self._notices = libc.inotify_init1(os.O_CLOEXEC)
            places = [str(folder)]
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
        notices = select.poll()
        notices.register(self._notices, select.POLLIN)
        return not notices.poll(0) and self._folder.stat().st_ino == self._inode

    def close(self) -> None:
        if self._notices >= 0:
            os.close(self._notices)


def _is_local(folder: Path) -> bool:
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next((kinds[place] for place in (folder, *folder.parents) if place in kinds), "") in LOCAL
