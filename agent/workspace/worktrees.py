"""The worktree of a sub-agent or an attempt: a copy of the workspace as it is now, and the way back for its changes."""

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
DISPOSABLE = ".disposable."
"""This is in the name of a worktree that is not worth keeping after a kill."""


@dataclass(frozen=True)
class Merged:
    changed: tuple[str, ...] = ()
    left: tuple[str, ...] = ()
    """The files that were not merged, being off limits in the parent's workspace or without a copy."""
    conflicts: tuple[str, ...] = ()
    """The files that others have changed meanwhile. If there are any, nothing has changed."""


@dataclass
class Worktree:
    workspace: Workspace
    changes: Changes
    parent: Changes
    is_kept: bool = False
    """Whether the worktree outlasts the sub-agent, since its work could not be merged."""

    def merge(self) -> Merged:
        """Make the edits in the parent's workspace, as one step. What only a check has written is left out.

        Each is made by undoing its opposite, which keeps what others have changed meanwhile.
        """
        if granted := [edit for step in self.changes.steps for edit in step.edits if is_granted(edit.path)]:
            self.parent.add_step(granted)
        work = self._work()
        edits = [edit for step in reversed(self.changes.steps) for edit in step.edits if edit.path in work]
        barred = {name for name in {edit.path for edit in edits} if not self._may_write(name)}
        decided = self.parent.plan(
            Edit(edit.path, edit.after, edit.before) for edit in edits if edit.path not in barred
        )
        if decided.conflicts:
            return Merged(conflicts=decided.conflicts)
        failures = self.parent.carry_out("call", decided) if decided.targets else {}
        left = {*barred, *decided.lost, *decided.spared, *failures}
        return Merged(innermost(decided.targets.keys() - failures.keys()), innermost(left))

    def _work(self) -> set[str]:
        """Return what calls have changed, with its folders. Caches and build output belong to the worktree's path."""
        rebuildable = self.changes.checkpoints.coverage.rebuildable
        changed = (edit.path for step in self.changes.steps if step.kind == "call" for edit in step.edits)
        names = {name for name in changed if not (is_granted(name) or rebuildable(name))}
        return names.union(*map(folders_of, names))

    def _may_write(self, name: str) -> bool:
        """Say whether both workspaces allow the path. A command can create here what is protected in the parent's."""
        with contextlib.suppress(ToolError):
            self.parent.checkpoints.workspace.resolve(name, writing=True)
            return bool(self.workspace.locate(name, writing=True))
        return False


@dataclass(frozen=True)
class Worktrees:
    folder: Path
    locks: Locks
    session: str
    top: Path | None
    """The top of the run's git checkout, as it was found before the model could make one of its own."""

    @contextlib.contextmanager
    def new(
        self, outer: Workspace, parent: Changes, sources: Collection[str], *, for_subagent: bool = True
    ) -> Iterator[Worktree]:
        """Make a worktree, and remove it afterwards unless it is to be kept. `sources` are the files that git sees.

        One that is not for a sub-agent also gets the ignored files, which a check may need, and is disposable.
        """
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for old in self.folder.iterdir():  # What a kill has left stays as long as its session's checkpoints.
            session = old.name.partition(".")[0]
            if not (self.locks.is_held(session) or parent.checkpoints.store.has(session)):
                _remove(old)
        prefix = self.session + ("." if for_subagent else DISPOSABLE)
        home = Path(tempfile.mkdtemp(prefix=prefix, dir=self.folder)).resolve()
        with contextlib.ExitStack() as stack:
            removal = stack.enter_context(contextlib.ExitStack())
            removal.callback(_remove, home)
            checkout = self._checkout(outer)
            origin = Path(checkout.top) if checkout else outer.root
            top = home / (origin.name or "project")
            root = top / outer.root.relative_to(origin)
            if checkout:
                worktree.check_out(checkout, outer.root, top, without=outer.root.relative_to(origin))
            root.mkdir(parents=True, exist_ok=True)
            names = _fill(root, parent, sources, with_ignored=not for_subagent)
            for name in (name for name in HOOKS if (origin / name).is_dir() and not os.path.lexists(top / name)):
                if os.path.realpath(top / name) == str(top / name):
                    shutil.copytree(origin / name, top / name, symlinks=True)
            real = outer.stand_in.origin if outer.stand_in else origin
            stand_in = StandIn(top, real, worktree.lend(real, top))
            # Added folders are shared, as granted paths are. In the checkout's place, commands see the worktree.
            added = tuple(folder for folder in outer.added if not folder.is_relative_to(real))
            hidden = tuple(folder for folder in outer.hidden if any(map(folder.is_relative_to, added)))
            private = (*outer.private, *outer.hidden)
            workspace = Workspace(
                root,
                hidden,
                stand_in,
                outer.policy,
                private,
                added=added,
                masks=outer.masks,
                document_texts=outer.document_texts,
                manuals=outer.manuals,
            )
            checkpoints = parent.checkpoints.elsewhere(workspace)
            stack.callback(checkpoints.store.forget_latest)
            shared = filter(workspace.is_in_added, parent.checkpoints.last.blobs)
            checkpoints.begin(
                names.union(name for name in shared if not parent.checkpoints.coverage.ignored_entry(name))
            )
            own = Worktree(workspace, Changes(checkpoints, lambda _: None, only_files=True), parent)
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
    return sorted(top for top in folder.glob(f"{session}.*/*") if DISPOSABLE not in top.parent.name)


def remove_abandoned(folder: Path, locks: Locks, idle_session: str) -> None:
    """Remove the disposable worktrees that kills have left: those of `idle_session`, and of any that is not running."""
    for home in folder.glob(f"*{DISPOSABLE}*"):
        session = home.name.partition(".")[0]
        if session == idle_session or not locks.is_held(session):
            _remove(home)


def _remove(home: Path) -> None:
    """Remove the folder that holds a worktree, and git's record of that worktree."""
    for link in home.glob("*/.git"):
        with contextlib.suppress(OSError, ValueError):
            record = link.parent / link.read_text(encoding="utf-8").removeprefix("gitdir:").strip()
            named = record / (record / "gitdir").read_text(encoding="utf-8").strip()
            if named.resolve() == link.resolve():  # A command may have made the file name some other folder.
                shutil.rmtree(record)
    remove(home)


def _fill(root: Path, parent: Changes, sources: Collection[str], *, with_ignored: bool) -> set[str]:
    """Copy in the sources and the links beside them, in the versions that a merge starts from. Return their names."""
    parent.catch_up()
    now = parent.checkpoints.last
    names = {name for name in now.blobs if as_listed(name) in sources}
    folders = {"", *(folder for name in names for folder in folders_of(name))}
    links = (name for name in now.blobs if stat.S_ISLNK(now.stamps[name][MODE]))
    names.update(name for name in links if name[: name.rfind("/") + 1] in folders)
    copied = names | folders - {""}
    if with_ignored:
        rebuildable = parent.checkpoints.coverage.rebuildable_around
        kept = (name for name in now.stamps if name in now.blobs or name.endswith("/"))
        copied.update(name for name in kept if not (is_granted(name) or rebuildable(name) or ".git" in name.split("/")))
    targets = {name: now.version(name) for name in copied}
    for name, reason in place(root, targets, Snapshot(), parent.checkpoints.store.contents).items():
        raise Problem(f"{root / name} cannot be written: {reason}.", "Free some disk space if it is short.")
    return names
