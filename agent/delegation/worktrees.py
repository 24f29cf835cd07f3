"""A sub-agent's worktree: the workspace's files as they are now, and the way back for what it changes there."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.events import Checkout, Edit
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.checkpoints.recorder import as_listed
from inhouse.agent.workspace.checkpoints.snapshot import MODE, Snapshot, folders_of, innermost, is_granted
from inhouse.agent.workspace.files import StandIn, ToolError, Workspace
from inhouse.agent.workspace.git import repository, worktree
from inhouse.agent.workspace.locks import Locks
from inhouse.agent.workspace.undo.placing import place
from inhouse.hardware.errors import Problem
from inhouse.hardware.scratch import remove

HOOKS = (".inhouse/hooks", ".claude/hooks")
"""The folders that a worktree needs even if git ignores them."""


@dataclass(frozen=True)
class Merged:
    changed: tuple[str, ...] = ()
    left: tuple[str, ...] = ()
    """The files that were not merged, being off limits in the parent's workspace or without a copy."""
    conflicts: tuple[str, ...] = ()
    """The files that others have changed meanwhile. If there are any, nothing has changed."""


@dataclass
class SubagentWorktree:
    workspace: Workspace
    changes: Changes
    parent: Changes
    is_kept: bool = False
    """Whether the worktree outlasts the sub-agent, since its work could not be merged."""

    def merge(self) -> Merged:
        """Make the sub-agent's edits in the parent's workspace.

        Each is made by undoing its opposite, which keeps what others have changed meanwhile.
        """
        if granted := [edit for step in self.changes.steps for edit in step.edits if is_granted(edit.path)]:
            self.parent.add_step(granted)
        edits = [edit for step in reversed(self.changes.steps) for edit in step.edits if self._is_work(edit.path)]
        barred = {name for name in {edit.path for edit in edits} if not self._may_write(name)}
        decided = self.parent.plan(
            Edit(edit.path, edit.after, edit.before) for edit in edits if edit.path not in barred
        )
        if decided.conflicts:
            return Merged(conflicts=decided.conflicts)
        failures = self.parent.carry_out("call", decided) if decided.targets else {}
        left = {*barred, *decided.lost, *decided.spared, *failures}
        return Merged(innermost(decided.targets.keys() - failures.keys()), innermost(left))

    def _is_work(self, name: str) -> bool:
        """Leave out caches and build output, which belong to the worktree's path."""
        return not (is_granted(name) or self.changes.checkpoints.coverage.rebuildable(name))

    def _may_write(self, name: str) -> bool:
        """Say whether both workspaces allow the path. A command can create here what is protected in the parent's."""
        with contextlib.suppress(ToolError):
            self.parent.checkpoints.workspace.resolve(name, writing=True)
            return bool(self.workspace.locate(name, writing=True))
        return False


@dataclass(frozen=True)
class SubagentWorktrees:
    folder: Path
    locks: Locks
    session: str
    top: Path | None
    """The top of the run's git checkout, as it was found before the model could make one of its own."""

    @contextlib.contextmanager
    def new(self, outer: Workspace, parent: Changes, sources: Collection[str]) -> Iterator[SubagentWorktree]:
        """Make a worktree, and remove it afterwards unless it is to be kept. `sources` are the files that git sees."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for old in self.folder.iterdir():  # What a kill has left stays as long as its session's checkpoints.
            session = old.name.partition(".")[0]
            if not (self.locks.is_held(session) or parent.checkpoints.store.has(session)):
                remove(old)
        home = Path(tempfile.mkdtemp(prefix=f"{self.session}.", dir=self.folder)).resolve()
        with contextlib.ExitStack() as stack:
            removal = stack.enter_context(contextlib.ExitStack())
            removal.callback(remove, home)
            checkout = self._checkout(outer)
            origin = Path(checkout.top) if checkout else outer.root
            top = home / (origin.name or "project")
            root = top / outer.root.relative_to(origin)
            if checkout:
                made = worktree.check_out(checkout, outer.root, top, without=outer.root.relative_to(origin))
                removal.callback(shutil.rmtree, made.git_dir, ignore_errors=True)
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
            own = SubagentWorktree(workspace, Changes(checkpoints, lambda _: None), parent)
            try:
                yield own
            finally:
                if own.is_kept:
                    removal.pop_all()

    def _checkout(self, outer: Workspace) -> Checkout | None:
        top = outer.stand_in.worktree if outer.stand_in and self.top else self.top
        if top:
            with contextlib.suppress(Problem):
                checkout = repository.find(top, commits=False)
                worktree.require_commit(checkout, outer.root)
                return checkout
        return None


def left_by(session: str, folder: Path) -> list[Path]:
    """Give the worktrees of a session's sub-agents whose work was never merged."""
    return sorted(folder.glob(f"{session}.*/*"))


def _fill(root: Path, parent: Changes, sources: Collection[str]) -> set[str]:
    """Copy in the sources and the links beside them, in the versions that a merge starts from. Return their names."""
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
