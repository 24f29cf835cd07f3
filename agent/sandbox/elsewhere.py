"""The places beyond the workspace that commands see, and that the file tools so reach too."""

import os
from dataclasses import replace
from pathlib import Path

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.libraries import library_around
from inhouse.agent.workspace.files import TMP, ScratchFiles, Workspace, granted_places


def files_around(sandbox: Sandbox, path: str, *, writing: bool) -> Workspace | None:
    """Return the sandbox's own /tmp, a manual, a granted folder or libraries as a workspace, if `path` is in one.

    Only /tmp is written.
    """
    place = Path(path)
    if (
        sandbox.workspace.home
        or not place.is_absolute()
        or ".." in place.parts
        or sandbox.workspace.is_in_added(f"{place}/")
    ):
        return None
    if writing:
        return _scratch_files(sandbox, place)
    return _manual(sandbox, place) or _scratch_files(sandbox, place) or _read_only_folder(sandbox, place)


def has_open_name(sandbox: Sandbox, files: Workspace, path: str) -> bool:
    """Return whether the rules would let a file among `files` be read if it had the same name in the project."""
    return _is_open(sandbox.workspace, files.resolve(path).relative_to(files.root))


def _is_open(workspace: Workspace, name: str | Path) -> bool:
    return workspace.restriction(name).decision == "allow"


def _scratch_files(sandbox: Sandbox, place: Path) -> Workspace | None:
    """Return the sandbox's own /tmp, unless `place` is on the way to a folder of the host's or beside one."""
    view = sandbox.tier.view
    if not sandbox.tier.own_tmp or TMP not in place.parents:
        return None
    first = Path(*place.parts[:3])
    mounted = [*_checkouts(sandbox), view.home, *view.toolchains, *view.readable, *view.writable, *view.caches.values()]
    if any(folder.is_relative_to(first) or first.is_relative_to(folder) for folder in mounted):
        return None
    return ScratchFiles.beside(sandbox.workspace, sandbox.tier.own_tmp.resolve())


def _read_only_folder(sandbox: Sandbox, place: Path) -> Workspace | None:
    """Return the granted folder or the installed libraries around `place`.

    A name that is secret in the project is taken to be so there too.
    """
    view = sandbox.tier.view
    workspace = sandbox.workspace
    granted = granted_places([*view.settings.read, *view.settings.write], view.home, *workspace.roots)
    found = [(folder, place) for folder in granted if place.is_relative_to(folder)]
    if libraries := library_around(view, real := Path(os.path.realpath(place))):
        found.append((libraries, real))
    for folder, spelling in found:
        if _has_open_names(workspace, folder, spelling):
            root = folder.resolve()
            closed = (each.resolve() for each in (*_checkouts(sandbox), *workspace.private))
            # One that was opened within a closed folder, as the user's skills are, stays open.
            hidden = (*(each for each in closed if each not in root.parents), *map(Path.resolve, workspace.hidden))
            return replace(workspace, root=root, hidden=hidden, rules=workspace.policy, added=())
    return None


def _manual(sandbox: Sandbox, place: Path) -> Workspace | None:
    """Return the manual around `place`. If a link has since been put in its path, nothing in it can be read."""
    workspace = sandbox.workspace
    for manual in workspace.manuals:
        if place.is_relative_to(manual) and not place.is_relative_to(workspace.root):
            hidden = tuple(own for own in (*workspace.private, *workspace.hidden) if own.is_relative_to(manual))
            if _has_open_names(workspace, manual, place):
                return replace(workspace, root=manual, hidden=hidden, rules=workspace.policy, added=())
    return None


def _has_open_names(workspace: Workspace, folder: Path, place: Path) -> bool:
    names = (place.relative_to(folder), Path(os.path.realpath(place)).name)
    return all(_is_open(workspace, name) for name in names)


def _checkouts(sandbox: Sandbox) -> list[Path]:
    stand_in = sandbox.workspace.stand_in
    return [sandbox.tier.view.top, *([stand_in.origin] if stand_in else [])]
