"""What has changed in the workspace since the run began, whichever tool or command did it."""

import contextlib
import difflib
import itertools
import os
import stat
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from inhouse.agent.clipping import clip
from inhouse.agent.events import Change
from inhouse.agent.workspace import Workspace, replace_file

KEPT_FILE_BYTES = 2**20
KEPT_BYTES = 64 * 2**20
DIFFED_FILES = 100
DIFF_CHARACTERS = 20_000


class Stamp(NamedTuple):
    mode: int
    size: int = 0
    modified: int = 0
    inode: int = 0
    link: str = ""


class Changes:
    """Stamps every file, and keeps the contents of the small ones among `sources`, to compare and to put back.

    A folder's name ends in a slash, and is given only where nothing inside it is.
    """

    def __init__(self, workspace: Workspace, sources: Collection[str], attic: Path) -> None:
        self._workspace, self._attic = workspace, attic
        self._start = self._last = self._stamps()
        self._touched: set[str] = set()
        self._edited_by_others: set[str] = set()
        self._kept: dict[str, bytes] = {}
        room = KEPT_BYTES
        for name, stamp in self._start.items():
            if name in sources and stamp.size <= room and (data := self._content(name)) is not None:
                self._kept[name] = data
                room -= stamp.size

    @property
    def originals(self) -> Mapping[str, bytes]:
        return self._kept

    @property
    def at_start(self) -> Collection[str]:
        return self._start.keys()

    @property
    def touched(self) -> Collection[str]:
        """By calls, and not put back since."""
        return _innermost(self._touched)

    def before_call(self) -> None:
        """Changes until now, such as the user's own, are not the coming call's."""
        before, self._last = self._last, self._stamps()
        self._edited_by_others.update(self._kept.keys() & _different(before, self._last))

    def after_call(self) -> tuple[str, ...]:
        before, self._last = self._last, self._stamps()
        names = _different(before, self._last)
        self._touched.update(names)
        return _innermost(names)

    def state(self) -> int:
        """Equal for equal contents, as far as calls have changed them."""
        return hash(tuple((name, self._content(name) or self._last.get(name)) for name in self._real(self._touched)))

    def report(self) -> tuple[Change, ...]:
        self._last = self._stamps()
        names = _innermost(self._real(_different(self._start, self._last)))
        return tuple(self._change(name, with_diff=index < DIFFED_FILES) for index, name in enumerate(names))

    def irreversible(self) -> tuple[str, ...]:
        """The files for whose sake nothing should be restored, since it could cost the only copy of something."""
        self.before_call()

        def is_at_stake(name: str) -> bool:
            if not self._is_known(name):
                return name not in self._last
            return name in self._edited_by_others or self._last.get(name, Stamp(0)).size > KEPT_FILE_BYTES

        return tuple(filter(is_at_stake, self._real(self._touched)))

    def restore(self, label: str) -> tuple[str, ...]:
        """Undo what calls did, where the original is known.

        What the user saves while a call runs looks like the call's work, so the attic gets a copy of all that goes.
        """
        self._last = self._stamps()
        names, restored = [name for name in self._real(self._touched) if self._is_known(name)], []
        for name in names:
            if (data := self._content(name)) is not None:
                replace_file(self._attic / label / name, data)
        # Deleting comes first, from the inside out, so that a file can return to where a folder or link was put.
        for name in [*(n for n in reversed(names) if n not in self._start), *(n for n in names if n in self._start)]:
            with contextlib.suppress(OSError):  # What cannot be undone stays in the report.
                if self._put_back(name):
                    restored.append(name)
        self._touched.difference_update(restored)
        self._last = self._stamps()
        return _innermost(restored)

    def _is_known(self, name: str) -> bool:
        then = self._start.get(name)
        return not then or bool(then.link) or name.endswith("/") or name in self._kept

    def _put_back(self, name: str) -> bool:
        file, then, is_folder = self._workspace.root / name, self._start.get(name), name.endswith("/")
        if os.path.realpath(file.parent) != str(file.parent):
            return False
        if is_folder and not then:
            file.rmdir()
        elif not then or then.link or file.is_symlink():
            file.unlink(missing_ok=True)
        if then and then.link:
            file.symlink_to(then.link)
        elif then:
            if is_folder:
                file.mkdir(exist_ok=True)
            else:
                replace_file(file, self._kept[name])
            file.chmod(stat.S_IMODE(then.mode))
        return True

    def _real(self, names: Iterable[str]) -> list[str]:
        """Without the files that are as they were."""

        def unchanged(name: str) -> bool:
            then, now = self._start.get(name), self._last.get(name)
            if then and now and name in self._kept:
                return then.mode == now.mode and self._kept[name] == self._content(name)
            return then == now

        return sorted(name for name in names if not unchanged(name))

    def _change(self, name: str, with_diff: bool) -> Change:
        old = self._kept.get(name) if name in self._start else b""
        new = self._content(name) if name in self._last else b""
        diff = ""
        if with_diff and old is not None and new is not None and b"\0" not in old + new:
            then, now = (data.decode("utf-8-sig", errors="replace").splitlines() for data in (old, new))
            diff = clip("\n".join(list(difflib.unified_diff(then, now, n=2, lineterm=""))[2:]), DIFF_CHARACTERS)
        if name not in self._last:
            return Change(name, "deleted", diff)
        return Change(name, "modified" if name in self._start else "added", diff)

    def _content(self, name: str) -> bytes | None:
        stamp = self._last.get(name)
        if stamp and stat.S_ISREG(stamp.mode) and stamp.size <= KEPT_FILE_BYTES:
            with contextlib.suppress(OSError):
                return Path(self._workspace.root, name).read_bytes()
        return None

    def _stamps(self) -> dict[str, Stamp]:
        stamps, skip = {}, len(str(self._workspace.root)) + 1
        for entry in self._workspace.walk():
            with contextlib.suppress(OSError):
                found = entry.stat(follow_symlinks=False)
                name = entry.path[skip:]
                if entry.is_symlink():
                    stamps[name] = Stamp(found.st_mode, link=str(Path(entry).readlink()))
                elif entry.is_dir():
                    stamps[f"{name}/"] = Stamp(found.st_mode)
                else:
                    stamps[name] = Stamp(found.st_mode, found.st_size, found.st_ctime_ns, found.st_ino)
        return stamps


def _innermost(names: Iterable[str]) -> tuple[str, ...]:
    pairs = itertools.pairwise([*sorted(names), ""])
    return tuple(name for name, following in pairs if not (name.endswith("/") and following.startswith(name)))


def _different(then: Mapping[str, Stamp], now: Mapping[str, Stamp]) -> list[str]:
    return sorted({name for name, _ in then.items() ^ now.items()})
