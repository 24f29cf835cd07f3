"""A worktree's installed packages, on tiers that cannot mount the origin's in its place."""

import contextlib
import os
from pathlib import Path

from inhouse.agent.sandbox.view import SandboxView


def lend(view: SandboxView) -> dict[str, str]:
    """Fill the worktree's empty folders with links. Return the variables that put its code before the origin's."""
    if not (stand_in := view.workspace.stand_in):
        return {}
    sources = []
    for name in stand_in.lent:
        real = stand_in.origin / name
        place = stand_in.worktree / name
        with contextlib.suppress(OSError):
            if place.resolve() == place and not any(place.iterdir()):
                _link(real, place)
        for file in real.glob("lib/python*/site-packages/*.pth"):
            folders = map(Path, file.read_text(errors="replace").splitlines())
            own = (folder for folder in folders if folder.is_relative_to(stand_in.origin))
            sources += [str(stand_in.worktree / folder.relative_to(stand_in.origin)) for folder in own]
    paths = os.pathsep.join(filter(None, [*sources, view.environment.get("PYTHONPATH")]))
    return {"PYTHONPATH": paths} if paths else {}


def _link(real: Path, place: Path) -> None:
    """Fill a folder with links to the origin's packages.

    A monorepo's own packages are relative links in node_modules. Copied as such, they lead into the worktree.
    """
    for entry in real.iterdir():
        if entry.is_symlink():
            (place / entry.name).symlink_to(entry.readlink())
        elif entry.name.startswith("@") and entry.is_dir():
            (place / entry.name).mkdir()
            _link(entry, place / entry.name)
        elif entry.name == ".gitignore":  # git does not follow a link to one.
            (place / entry.name).write_bytes(entry.read_bytes())
        else:
            (place / entry.name).symlink_to(entry)
