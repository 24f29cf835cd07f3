"""A scratch copy of the workspace, in which a check can run on other versions of the files.

The workspace itself is never touched, so a kill at any moment loses nothing.
"""

import contextlib
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace

from inhouse.agent.events import Version
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.workspace.checkpoints.coverage import cost_of
from inhouse.agent.workspace.checkpoints.recorder import Checkpoints
from inhouse.agent.workspace.checkpoints.snapshot import Scanner, Snapshot, Stamp, is_granted
from inhouse.agent.workspace.files import StandIn
from inhouse.agent.workspace.git import worktree
from inhouse.agent.workspace.undo.placing import place
from inhouse.hardware import scratch

Tree = Mapping[str, Version]
"""The files and folders of a workspace, without installed packages, caches and build output."""
BUILD_BYTES = 2**30
"""How much build output is copied, to spare building from nothing."""
LONG_AGO = 10**9


def tree_of(snapshot: Snapshot, checkpoints: Checkpoints) -> dict[str, Version]:
    """Return all of a snapshot that a copy can be made of."""
    coverage = checkpoints.coverage
    names = (name for name in snapshot.stamps if not (is_granted(name) or coverage.rebuildable_around(name)))
    versions = {name: snapshot.version(name) for name in names}
    return {name: version for name, version in versions.items() if version and version.is_kept}


class ScratchCopy:
    """It borrows the workspace's installed packages and added folders, and has a sandbox of its own."""

    def __init__(self, guard: Guard, checkpoints: Checkpoints, tree: Tree, stack: contextlib.ExitStack) -> None:
        self._checkpoints = checkpoints
        self._placed: dict[str, tuple[Version, Stamp | None]] = {}
        outer = guard.sandbox.workspace
        outer_top = outer.stand_in.worktree if outer.stand_in else outer.root
        origin = outer.stand_in.origin if outer.stand_in else outer.root
        top = stack.enter_context(scratch.watched_folder("inhouse-check-")).resolve() / (origin.name or "project")
        self._root = top / outer.root.relative_to(outer_top)
        self._root.mkdir(parents=True)
        added = tuple(folder for folder in outer.added if not folder.is_relative_to(origin))
        private = (*outer.private, *outer.hidden)
        workspace = replace(outer, root=self._root, hidden=(), rules=outer.policy, private=private, added=added)
        self._scanner = Scanner(workspace)
        self.fill(tree)
        self._copy_build_output()
        stand_in = StandIn(top, origin, worktree.lend(origin, top))
        self.sandbox = guard.moved_to(replace(workspace, stand_in=stand_in)).sandbox
        self.sandbox.guarded = lambda: added  # No checkpoint would see what a check wrote there.
        stack.callback(self.sandbox.close)

    def fill(self, tree: Tree) -> None:
        """Make the copy hold `tree`, and nothing that an earlier check has left but its caches."""
        coverage = self._checkpoints.coverage
        stamps = self._scanner.stamps()
        targets: dict[str, Version | None] = {
            name: None for name in stamps if name not in tree and not coverage.rebuildable_around(name)
        }
        targets |= {name: each for name, each in tree.items() if self._placed.get(name) != (each, stamps.get(name))}
        place(self._root, targets, Snapshot(stamps), self._checkpoints.store.contents)
        for name in filter(coverage.ignored_entry, targets):  # A build must not take old output for up to date.
            with contextlib.suppress(OSError):
                os.utime(self._root / name, (LONG_AGO, LONG_AGO), follow_symlinks=False)
        stamps = self._scanner.stamps()
        self._placed = {name: (version, stamps.get(name)) for name, version in tree.items()}

    def _copy_build_output(self) -> None:
        """Copy it with its times, which are before those of the sources."""
        checkpoints = self._checkpoints
        stamps = checkpoints.last.stamps
        folders: dict[str, list[str]] = {}
        for name in stamps:
            found = checkpoints.coverage.rebuildable_around(name)
            if found and not (found.is_environment or is_granted(name) or found.folder.endswith("__pycache__/")):
                folders.setdefault(found.folder, []).append(name)
        room = BUILD_BYTES
        for cost, folder in sorted((cost_of(names, stamps), folder) for folder, names in folders.items()):
            room -= cost
            target = self._root / folder
            if room >= 0 and target.resolve() == target:
                with contextlib.suppress(OSError):  # The check then builds what is missing.
                    shutil.copytree(checkpoints.workspace.root / folder, target, symlinks=True)
