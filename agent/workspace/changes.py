"""What has changed in the workspace since the run began, whichever tool or command did it, and taking it back."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from inhouse.agent.events import Change, Edit, Event, GitChange, StepFinished, StepKind, StepStarted
from inhouse.agent.workspace.checkpoints.coverage import REBUILDABLE_BYTES, cost_of
from inhouse.agent.workspace.checkpoints.recorder import Checkpoints, as_listed
from inhouse.agent.workspace.checkpoints.snapshot import (
    SIZE,
    Snapshot,
    WorkspaceGone,
    edits_between,
    innermost,
    is_file,
    is_granted,
    is_link,
    restamped,
)
from inhouse.agent.workspace.disk import DRAFT
from inhouse.agent.workspace.git import repository
from inhouse.agent.workspace.undo import git_changes, protected
from inhouse.agent.workspace.undo.attribution import CHECK, JOBS, UNKNOWN, Author, CommandWrites, traced_to
from inhouse.agent.workspace.undo.placing import place
from inhouse.agent.workspace.undo.plan import UndoPlan, plan
from inhouse.agent.workspace.undo.protected import SetAside
from inhouse.agent.workspace.undo.report import report
from inhouse.hardware.errors import Problem

SMALL_FILE_BYTES = 2**20
SMALL_BYTES = 64 * 2**20
"""The limits on each file among the originals, and on all of them together."""


class Changes:
    """Whatever may change a file happens in a step, between two checkpoints. A step holds only the run's own changes.

    A folder's name ends in a slash, and is given only where nothing inside it is.
    """

    def __init__(
        self,
        checkpoints: Checkpoints,
        record: Callable[[Event], None],
        past: Sequence[Event] = (),
        *,
        only_files: bool = False,
    ) -> None:
        """With `only_files`, what commands do in git stays in their sandbox, as it must where nobody can undo it."""
        self.checkpoints = checkpoints
        self.only_files = only_files
        self._record = record
        self._root = checkpoints.workspace.root
        self.steps: list[StepFinished] = []
        self.unattributed: list[Edit] = []
        """What changed during the steps, but was not traced to the run."""
        self.just_changed: tuple[str, ...] = ()
        """The files that the last step wrote to, even if to no effect."""
        self.just_tried: Sequence[CommandWrites] = ()
        """What the last step's commands tried to write."""
        self.set_aside: list[SetAside] = []
        self.writes: Callable[[], Sequence[CommandWrites]] = tuple
        """Returns what the commands that have run since it was last called have written."""
        self.git: git_changes.GitWork | None = None
        """Where the steps get what commands have done in git. Without it, none of that reaches a repository."""
        self._touched: set[str] = set()
        self._is_unstored = False
        for step in past:
            if isinstance(step, StepFinished):
                self._add(step, [edit.path for edit in step.edits])

    @functools.cached_property
    def originals(self) -> Collection[str]:
        """The small files at the start that git does not ignore, shallow ones first."""
        start = self.checkpoints.start
        room = SMALL_BYTES
        names = []
        for name in sorted(start.blobs, key=lambda name: (name.count("/"), name.split("/"))):
            stamp = start.stamps[name]
            is_source = not self.checkpoints.coverage.ignored_entry(name) and as_listed(name) == name
            if is_source and is_file(stamp) and stamp[SIZE] <= min(room, SMALL_FILE_BYTES):
                names.append(name)
                room -= stamp[SIZE]
        return names

    @functools.cached_property
    def at_start(self) -> Collection[str]:
        """The names in the workspace at the start, outside the folders that can be rebuilt."""
        rebuildable = self.checkpoints.coverage.rebuildable
        return {name: None for name in self.checkpoints.start.stamps if not (is_granted(name) or rebuildable(name))}

    @property
    def touched(self) -> Collection[str]:
        """The files that calls have changed, and that have not been put back since."""
        return self._worth_naming(self._touched)

    @contextlib.contextmanager
    def step(self, kind: StepKind, author: Author = UNKNOWN, *, is_caught_up: bool = False) -> Iterator[None]:
        """Record what `author` changes within the block. `is_caught_up` says that a checkpoint has just been taken."""
        if not is_caught_up:
            self.catch_up()
        before = self.checkpoints.last
        try:
            self._record(StepStarted(kind, before.id))
            yield
        finally:
            self._is_unstored = True
            self.just_tried = self.writes()
            changed = self.checkpoints.take(keep=set(author.paths).difference(author.moved))
            self._finish(kind, before, changed, self.just_tried, author)

    def catch_up(self, keep: Collection[str] = ()) -> None:
        """Take a checkpoint. What has changed since the last step is the user's, unless a background job wrote it."""
        before = self.checkpoints.last
        writes = self.writes()
        names = self.checkpoints.take(keep)
        is_traced = all(each.is_traced for each in writes)
        has_written = names and writes and (not is_traced or self._traced(writes, (), names, before))
        if has_written or (writes and self.git and self.git.have_changed):
            self._record(StepStarted("call", before.id))
            self._finish("call", before, names, writes, JOBS)

    def finish_killed(self, started: StepStarted, died: float) -> tuple[str, ...]:
        """Finish the step that a kill left open. Return the files that someone else wrote after the kill."""
        before = self.checkpoints.last
        later = set()
        earlier = set()
        found = restamped(before.stamps, self.checkpoints.look().stamps)
        for name in found:
            with contextlib.suppress(OSError):
                changed = (self._root / name).lstat().st_ctime
                if changed > died:
                    later.add(name)
                elif changed < started.at - 1 and self.checkpoints.coverage.rebuildable_around(name):
                    earlier.add(name)  # Checkpoints of release 0.1.0 leave caches out.
        for name in found:  # Only now, since this moves the time of a folder.
            if DRAFT.fullmatch(PurePosixPath(name).name) and name not in before.stamps:
                (self._root / name).unlink(missing_ok=True)
        names = set(self.checkpoints.take())
        author = replace(CHECK, writes_unseen=True) if started.kind == "check" else UNKNOWN
        self._finish(started.kind, before, names - later - earlier, (), author)
        return self._worth_naming(names & later)

    def add_step(self, edits: Sequence[Edit]) -> None:
        """Record as a step what a sub-agent has already changed in granted paths."""
        self.catch_up()
        self._record(StepStarted("call", self.checkpoints.last.id))
        self._store(StepFinished("call", self.checkpoints.last.id, len(self.steps) + 1, tuple(edits)))

    @property
    def has_effect(self) -> bool:
        """Whether calls have done more than write files back as they were."""
        return bool(self._real() or git_changes.in_effect(self.git_changes))

    @property
    def has_effect_on_sources(self) -> bool:
        """Whether an effect shows in git. Merely running the tests can leave files that git ignores."""
        names = self._real()
        ignored = repository.ignored(self._root, (name for name in names if not is_granted(name)))
        shown = (name for name in names if name not in ignored and not name.endswith("/"))
        return any(shown) or bool(git_changes.in_effect(self.git_changes))

    def state(self) -> int:
        """Return a hash of what calls have changed in files and repositories, which is equal for equal contents."""
        now = self.checkpoints.last
        in_git = (
            edit for group in git_changes.in_effect(self.git_changes) for edit in git_changes.net_edits(group).values()
        )
        return hash((*((name, now.version(name)) for name in self._real()), *in_git))

    @property
    def git_changes(self) -> list[GitChange]:
        return [change for step in self.steps for change in step.git]

    def git_report(self) -> tuple[str, ...]:
        """Say what the run did to repositories, and what it was kept from doing."""
        refusals = dict.fromkeys(self.git.refusals if self.git else ())
        return (*git_changes.described(self.git_changes, self._root), *refusals)

    def report(self) -> tuple[Change, ...]:
        """List the run's changes, even if the disk is full and the last step could not be stored."""
        edits = [edit for step in self.steps for edit in step.edits]
        if self._is_unstored:
            try:
                now = self.checkpoints.look()
            except WorkspaceGone:  # The last step may have changed anything.
                return (Change("./", "modified"), *report(edits, self.checkpoints))
            last = self.checkpoints.last
            edits += edits_between(last, now, restamped(last.stamps, now.stamps))
        return report(edits, self.checkpoints)

    def changed_by_others(self) -> tuple[str, ...]:
        return self._worth_naming(edit.path for edit in self.unattributed)

    def plan(self, edits: Iterable[Edit], git: Iterable[GitChange] = (), *, overwrite: bool = False) -> UndoPlan:
        """Decide how to take `edits` and `git` back from the files and repositories as they are now."""
        self.catch_up()
        checkpoints = self.checkpoints
        edits = list(edits)
        missing = checkpoints.store.missing(edit.before.blob for edit in edits if edit.before and edit.before.blob)
        decided = plan(
            edits, checkpoints.last, checkpoints.store.merge, checkpoints.coverage, missing, overwrite=overwrite
        )
        planned, conflicts = git_changes.plan_git(git, self._root)
        return replace(decided, git=planned, git_conflicts=conflicts)

    def carry_out(self, kind: StepKind, decided: UndoPlan, takes_back: tuple[int, ...] = ()) -> dict[str, str]:
        """Apply a plan that has just been made, as a step that can be undone too. Return what failed, and why."""
        seen = self.checkpoints.last
        failures = dict[str, str]()

        def apply(change: GitChange) -> bool:
            try:
                git_changes.state_for(change, self._root).apply(change.edits)
            except (Problem, OSError) as error:
                failures[change.git_dir] = " ".join(str(error).split())
                return False
            return True

        with self.step(kind, Author(decided.targets, decided.moves, git=decided.git, takes_back=takes_back)):
            failures |= place(self._root, decided.targets, seen, self.checkpoints.store.contents, decided.moves)
        self._apply_to_repositories(kind, decided.git, apply)
        return failures

    def irreversible(self) -> tuple[str, ...]:
        """Return the files that a restore could not bring back, or of which it might destroy the only copy."""
        decided = self.plan(self._attempted(), self.git_changes)
        return (*decided.lost, *decided.spared, *decided.conflicts, *decided.git_conflicts)

    def restore(self) -> tuple[str, ...]:
        """Undo what calls did, as far as that can be done. The rest stays in the report."""
        if not (self._touched or self.git_changes):
            return ()
        decided = self.plan(self._attempted(), self.git_changes)
        if not (decided.targets or decided.git):
            return ()
        failures = self.carry_out("restore", decided)
        return self._worth_naming(decided.targets.keys() - failures.keys())

    def _attempted(self) -> list[Edit]:
        """Return the edits of the files that calls have changed, the check's included. Its other output stays."""
        return [edit for step in self.steps for edit in step.edits if edit.path in self._touched]

    def _finish(
        self, kind: StepKind, before: Snapshot, changed: Iterable[str], writes: Sequence[CommandWrites], author: Author
    ) -> None:
        """Sort the `changed` names into the run's and others', set protected files aside, and record the step."""
        names = set(changed)
        own = self._traced(writes, author.paths, names, before)
        suspects = own.union(name for name in names if any(each.may_include(name.removesuffix("/")) for each in writes))
        has_untraced_command = not all(each.is_traced for each in writes)
        if has_untraced_command or author.writes_unseen:
            rebuildable = self.checkpoints.coverage.rebuildable
            own = own.union(name for name in names if author.assumed(name) or rebuildable(name))
            if has_untraced_command or not author.is_trusted:
                suspects = names
        stamps = self.checkpoints.last.stamps
        admitted = self._traced((), author.paths, suspects, before)
        new = [name for name in suspects - admitted if name in stamps and name not in before.stamps]
        if kind in ("call", "check") and (moved := protected.set_aside(self.checkpoints, new)):
            self.set_aside += moved
            self.checkpoints.take()
        if author.leaves_no_trace:
            caches = self._take_back(before, self._traced(writes[-1:], (), own, before))
            own -= caches
            names -= caches
            if self.git:
                self.git.drop()
        after = self.checkpoints.last
        edits = edits_between(before, after, own)
        # A link that is made anew to the same target has not been written to.
        remade = (name for name in own if name in after.stamps and not is_link(after.stamps[name]))
        written = {*(edit.path for edit in edits), *remade}
        self.just_changed = self._worth_naming(written)
        # Only now, so that a file which was set aside cannot pass for the user's own in a commit.
        proposed = self.git.propose() if self.git and kind in ("call", "check") else []
        git = (*author.git, *proposed)
        number = len(self.steps) + 1 if edits or git else None
        unattributed = edits_between(before, after, names - own)
        self._store(StepFinished(kind, after.id, number, edits, unattributed, git, author.takes_back), written)
        self._is_unstored = False
        if self.git:
            self._apply_to_repositories(kind, proposed, self.git.publish)

    def _apply_to_repositories(
        self, kind: StepKind, changes: Iterable[GitChange], apply: Callable[[GitChange], bool]
    ) -> None:
        """Make changes that are in the log already, where undo finds them after a kill. Cancel those that fail."""
        if failed := tuple(git_changes.reversal(change) for change in changes if not apply(change)):
            self._record(StepStarted(kind, self.checkpoints.last.id))
            self._store(StepFinished(kind, self.checkpoints.last.id, len(self.steps) + 1, (), git=failed))

    def _take_back(self, before: Snapshot, names: Collection[str]) -> set[str]:
        """Undo the changes to these files since `before`. Return those that can be rebuilt, some of which stay."""
        checkpoints = self.checkpoints
        now = checkpoints.last
        folders = {name: found for name in names if (found := checkpoints.coverage.rebuildable(name))}
        new = {name for name, found in folders.items() if not (found.is_environment or found.folder in before.stamps)}
        staying = folders.keys() - new if cost_of(new, now.stamps) <= REBUILDABLE_BYTES else folders.keys()
        edits = edits_between(before, now, (name for name in names if name not in staying))
        if targets := plan(edits, now, checkpoints.store.merge, checkpoints.coverage).targets:
            place(self._root, targets, now, checkpoints.store.contents)
            checkpoints.take()
        return set(folders)

    def _traced(
        self, writes: Sequence[CommandWrites], paths: Collection[str], names: Iterable[str], then: Snapshot
    ) -> set[str]:
        return traced_to(writes, paths, self._root, names, then, self.checkpoints.last)

    def _store(self, step: StepFinished, written: Collection[str] = ()) -> None:
        self._add(step, written or [edit.path for edit in step.edits])
        self._record(step)

    def _add(self, step: StepFinished, names: Collection[str]) -> None:
        if step.number:
            self.steps.append(step)
        self.unattributed += step.unattributed
        if step.kind == "call":
            self._touched.update(names)
        elif step.kind == "restore":
            self._touched.difference_update(names)

    def _real(self) -> list[str]:
        """Return the files that calls have changed, without those that are as they were, and without caches."""
        start = self.checkpoints.start
        now = self.checkpoints.last
        return sorted(
            name for name in self._touched if start.version(name) != now.version(name) and self._matters(name)
        )

    def _matters(self, name: str) -> bool:
        found = self.checkpoints.coverage.rebuildable(name)
        return not found or found.is_environment

    def _worth_naming(self, names: Iterable[str]) -> tuple[str, ...]:
        """Return an environment by its folder alone, and leave caches and build output out."""
        rebuildable = self.checkpoints.coverage.rebuildable
        return innermost(
            {found.folder if (found := rebuildable(name)) else name for name in names if self._matters(name)}
        )
