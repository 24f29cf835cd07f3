"""The releases under a prefix. One link names the current one, so a switch is one rename."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.hardware.folder_lock import locked_folder
from inhouse.models.shipped import MARK
from inhouse.runtime.bundle.manifest import Manifest, decoded


@dataclass(frozen=True)
class Releases:
    root: Path

    @property
    def current(self) -> Path | None:
        return _release(self.root / "current")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        if not os.access(self.root, os.W_OK):
            raise Problem(f"You cannot write in {self.root}.", "Ask whoever installed inhouse.")
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locked_folder(self.root))
            except BlockingIOError:
                raise Problem(f"Another installer is at work in {self.root}.", "Wait for it to end.") from None
            yield

    def switch(self, release: Path) -> None:
        """Make the release the current one. Each release names the one that it took over from."""
        if before := self.current:
            _point(release / "previous", Path("..", before.name))
        _point(self.root / "current", Path("releases", release.name))

    def roll_back(self) -> Manifest:
        with self.locked():
            before = _release(self.current / "previous") if self.current else None
            if not before:
                raise Problem("There is no earlier release to go back to.", "Install an older bundle.")
            self.switch(before)
        return manifest_of(before)

    def sweep(self, *kept: Path | None) -> None:
        """Delete older releases, and what an installer that was killed has left."""
        for release in set((self.root / "releases").resolve().iterdir()) - set(kept):
            shutil.rmtree(release, ignore_errors=True)


def manifest_of(release: Path) -> Manifest:
    return decoded((release / MARK).read_bytes())


def _release(link: Path) -> Path | None:
    return link.resolve() if (link / MARK).exists() else None


def _point(link: Path, target: Path) -> None:
    draft = link.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(link)
