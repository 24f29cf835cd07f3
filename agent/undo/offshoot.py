"""A sub-agent's worktree: the workspace's files as they are now, and the way back for what it changes there."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.changes import Changes, innermost
from inhouse.agent.events import Checkout, Edit
from inhouse.agent.locks import Locks
from inhouse.agent.undo import repository, worktree
from inhouse.agent.undo.checkpoints import as_listed
from inhouse.agent.undo.placing import place
from inhouse.agent.undo.plan import folders_of
from inhouse.agent.undo.snapshot import MODE, Snapshot
from inhouse.agent.workspace import StandIn, ToolError, Workspace
from inhouse.hardware.errors import Problem
from inhouse.hardware.scratch import remove

HOOKS = (".inhouse/hooks", ".claude/hooks")
"""They are needed there even if git ignores them."""


@dataclass(frozen=True)
class Merged:
    changed: tuple[str, ...] = ()
    left: tuple[str, ...] = ()
    """Off limits in the parent's workspace, or without a copy."""
    conflicts: tuple[str, ...] = ()
    """If there are any, nothing has changed."""


@dataclass(frozen=True)
class Offshoot:
    workspace: Workspace
    changes: Changes
    parent: Changes

    def merge(self) -> Merged:
        """To make an edit is to take back its opposite, which keeps what others have changed meanwhile."""
        edits = [edit for step in reversed(self.changes.steps) for edit in step.edits]
        barred = {name for name in {edit.path for edit in edits} if not self._may_write(name)}
        decided = self.parent.plan(Edit(e.path, e.after, e.before) for e in edits if e.path not in barred)
        if decided.conflicts:
            return Merged(conflicts=decided.conflicts)
        failures = self.parent.carry_out("call", decided) if decided.targets else {}
        left = {*barred, *decided.lost, *decided.spared, *failures}
        return Merged(innermost(decided.targets.keys() - failures.keys()), innermost(left))

    def _may_write(self, name: str) -> bool:
        """A command can create in the worktree what the parent's sandbox has fenced off."""
        with contextlib.suppress(ToolError):
            self.parent.checkpoints.workspace.resolve(name, writing=True)
            return bool(self.workspace.locate(name, writing=True))
        return False


@dataclass(frozen=True)
class Nursery:
    folder: Path
    locks: Locks
    session: str
    top: Path | None
    """Of the run's git checkout, as it was found before the model could make one of its own."""

    @contextlib.contextmanager
    def offshoot(self, outer: Workspace, parent: Changes, sources: Collection[str]) -> Iterator[Offshoot]:
        """`sources` are the files that git does not ignore."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for old in self.folder.iterdir():  # Of runs that were killed.
            if not self.locks.is_held(old.name.partition(".")[0]):
                remove(old)
        home = Path(tempfile.mkdtemp(prefix=f"{self.session}.", dir=self.folder)).resolve()
        with contextlib.ExitStack() as stack:
            stack.callback(remove, home)
            checkout = self._checkout(outer)
            origin = Path(checkout.top) if checkout else outer.root
            top = home / (origin.name or "project")
            root = top / outer.root.relative_to(origin)
            if checkout:
                made = worktree.check_out(checkout, outer.root, top, without=outer.root.relative_to(origin))
                stack.callback(shutil.rmtree, made.git_dir, ignore_errors=True)
            root.mkdir(parents=True, exist_ok=True)
            names = _fill(root, parent, sources)
            for name in (name for name in HOOKS if (origin / name).is_dir() and not os.path.lexists(top / name)):
                if os.path.realpath(top / name) == str(top / name):
                    shutil.copytree(origin / name, top / name, symlinks=True)
            real = outer.stand_in.origin if outer.stand_in else origin
            stand_in = StandIn(top, real, worktree.lend(real, top))
            workspace = Workspace(
                root, (), stand_in, outer.policy, private=(*outer.private, *outer.hidden), masks=outer.masks
            )
            checkpoints = parent.checkpoints.elsewhere(workspace)
            stack.callback(checkpoints.store.forget_latest)
            checkpoints.begin(names)
            yield Offshoot(workspace, Changes(checkpoints, lambda _: None), parent)

    def _checkout(self, outer: Workspace) -> Checkout | None:
        if top := outer.stand_in.worktree if outer.stand_in and self.top else self.top:
            with contextlib.suppress(Problem):
                checkout = repository.find(top, commits=False)
                worktree.require_commit(checkout, outer.root)
                return checkout
        return None


def _fill(root: Path, parent: Changes, sources: Collection[str]) -> set[str]:
    """With the sources and the links beside them, in the very versions that a merge starts from."""
    parent.catch_up()
    now = parent.checkpoints.last
    names = {name for name in now.blobs if as_listed(name) in sources}
    folders = {"", *(folder for name in names for folder in folders_of(name))}
    links = (name for name in now.blobs if stat.S_ISLNK(now.stamps[name][MODE]))
    names.update(name for name in links if name[: name.rfind("/") + 1] in folders)
    targets = {name: now.version(name) for name in names | folders - {""}}
    for name, reason in place(root, targets, Snapshot(), parent.checkpoints.store.contents).items():
        raise Problem(f"{root / name} cannot be written: {reason}.", "Free some disk space if it is short.")
    return names
