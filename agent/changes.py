"""What has changed in the workspace since the run began, whichever tool or command did it, and taking it back."""

import contextlib
import difflib
import functools
import itertools
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from inhouse.agent.clipping import clip
from inhouse.agent.disk import DRAFT
from inhouse.agent.events import Change, Edit, Event, StepFinished, StepKind, StepStarted
from inhouse.agent.undo.checkpoints import Checkpoints, as_listed
from inhouse.agent.undo.placing import place
from inhouse.agent.undo.plan import Plan, plan
from inhouse.agent.undo.snapshot import MODE, SIZE, Snapshot, content_of, restamped
from inhouse.hardware.errors import Problem

SMALL_FILE_BYTES, SMALL_BYTES = 2**20, 64 * 2**20
"""What the aids search and the report compares: each file, and all of them."""
DIFFED_FILES = 100
DIFF_CHARACTERS = 20_000


class Changes:
    """Whatever may change a file happens in a step, between two checkpoints. What changes between steps is the user's.

    A folder's name ends in a slash, and is given only where nothing inside it is.
    """

    def __init__(self, checkpoints: Checkpoints, record: Callable[[Event], None], past: Sequence[Event] = ()) -> None:
        self.checkpoints, self._record, self._root = checkpoints, record, checkpoints.workspace.root
        self.steps: list[StepFinished] = []
        self.just_changed: tuple[str, ...] = ()
        """Written to by the last step, even if to no effect."""
        self.has_jobs: Callable[[], bool] = lambda: False
        """Whether commands are running in the background. What changes between steps is then taken to be theirs."""
        self._had_jobs = False
        self._touched: set[str] = set()
        for step in past:
            if isinstance(step, StepFinished):
                self._add(step, [edit.path for edit in step.edits])

    @functools.cached_property
    def originals(self) -> Collection[str]:
        """The small files at the start that git does not ignore, shallow ones first."""
        start, room, names = self.checkpoints.start, SMALL_BYTES, []
        for name in sorted(start.blobs, key=lambda name: (name.count("/"), name.split("/"))):
            stamp = start.stamps[name]
            if stat.S_ISREG(stamp[MODE]) and stamp[SIZE] <= min(room, SMALL_FILE_BYTES) and as_listed(name) == name:
                names.append(name)
                room -= stamp[SIZE]
        return names

    @property
    def at_start(self) -> Collection[str]:
        return self.checkpoints.start.stamps.keys()

    @property
    def touched(self) -> Collection[str]:
        """By calls, and not put back since."""
        return innermost(self._touched)

    @contextlib.contextmanager
    def step(self, kind: StepKind) -> Iterator[None]:
        self.catch_up()
        before = self.checkpoints.last
        try:
            self._record(StepStarted(kind, before.id))
            yield
        finally:
            self._had_jobs = self.has_jobs()
            self._finish(kind, before, self.checkpoints.take())

    def catch_up(self) -> None:
        before, names = self.checkpoints.last, self.checkpoints.take()
        if self._had_jobs and names:
            self._record(StepStarted("call", before.id))
            self._finish("call", before, names)

    def finish_killed(self, kind: StepKind, died: float) -> tuple[str, ...]:
        """Finish the step that a kill left open. Gives what was written after the time of death, and so not by it."""
        before, later = self.checkpoints.last, set()
        found = restamped(before.stamps, self.checkpoints.look().stamps)
        for name in found:
            with contextlib.suppress(OSError):
                if (self._root / name).lstat().st_ctime > died:
                    later.add(name)
        for name in found:  # Only now, since this moves the time of a folder.
            if DRAFT.fullmatch(PurePosixPath(name).name) and name not in before.stamps:
                (self._root / name).unlink(missing_ok=True)
        names = set(self.checkpoints.take())
        self._finish(kind, before, names - later)
        return innermost(names & later)

    @property
    def has_effect(self) -> bool:
        """Whether calls have done more than write files back as they were."""
        return bool(self._real(self._touched, self.checkpoints.last))

    def state(self) -> int:
        """Equal for equal contents, as far as calls have changed them."""
        now = self.checkpoints.last
        names = self._real(self._touched, now)
        return hash(tuple((name, self._content(name, now) or now.stamps.get(name)) for name in names))

    def report(self) -> tuple[Change, ...]:
        """Even if the disk is full, and the last step could not be stored."""
        start, now = self.checkpoints.start, self.checkpoints.look()
        edited = {edit.path for step in self.steps for edit in step.edits}
        names = innermost(self._real(edited.union(restamped(self.checkpoints.last.stamps, now.stamps)), now))
        small = [n for n in names[:DIFFED_FILES] if n in start.blobs and start.stamps[n][SIZE] <= SMALL_FILE_BYTES]
        old, changes = dict[str, bytes](), []
        with contextlib.suppress(Problem, OSError):
            old.update(zip(small, self.checkpoints.store.contents(start.blobs[name] for name in small), strict=False))
        for index, name in enumerate(names):
            sides = (start.stamps.get(name), now.stamps.get(name))
            is_diffed = index < DIFFED_FILES and all(stat.S_ISREG(stamp[MODE]) for stamp in sides if stamp)
            then = old.get(name) if sides[0] else b""
            diff = _diff(then, self._content(name, now) if sides[1] else b"") if is_diffed else ""
            changes.append(Change(name, "modified" if all(sides) else "deleted" if sides[0] else "added", diff))
        return tuple(changes)

    def plan(self, edits: Iterable[Edit], *, overwrite: bool = False) -> Plan:
        """For taking `edits` back from the files as they are now."""
        self.catch_up()
        return plan(edits, self.checkpoints.last, self.checkpoints.store.merge, overwrite=overwrite)

    def carry_out(self, kind: StepKind, decided: Plan) -> dict[str, str]:
        """Straight after `plan`. As a step, it can be undone in its turn. Gives what failed, and why."""
        seen = self.checkpoints.last
        with self.step(kind):
            return place(self._root, decided.targets, seen, self.checkpoints.store.contents)

    def irreversible(self) -> tuple[str, ...]:
        """The files for whose sake nothing should be restored, since it could cost the only copy of something."""
        decided = self.plan(self._attempted())
        gone = (name for name in decided.lost if name not in self.checkpoints.last.stamps)
        return (*gone, *decided.spared, *decided.conflicts)

    def restore(self) -> tuple[str, ...]:
        """Undo what calls did, as far as that can be done. The rest stays in the report."""
        if not (self._touched and (decided := self.plan(self._attempted())).targets):
            return ()
        failures = self.carry_out("restore", decided)
        return innermost(decided.targets.keys() - failures.keys())

    def _attempted(self) -> list[Edit]:
        """What the check does to the files that calls have changed goes with them. Its other output stays."""
        return [edit for step in self.steps for edit in step.edits if edit.path in self._touched]

    def _finish(self, kind: StepKind, before: Snapshot, names: Iterable[str]) -> None:
        after = self.checkpoints.last
        edits = [Edit(name, before.version(name), after.version(name)) for name in sorted(names)]
        # A link that is made anew to the same target has not been written to.
        written = [e.path for e in edits if e.before != e.after or not (e.after and stat.S_ISLNK(e.after.mode))]
        real = tuple(edit for edit in edits if edit.before != edit.after)
        step = StepFinished(kind, after.id, len(self.steps) + 1 if real else None, real)
        self.just_changed = innermost(written)
        self._add(step, written)
        self._record(step)

    def _add(self, step: StepFinished, names: Collection[str]) -> None:
        if step.edits:
            self.steps.append(step)
        if step.kind == "call":
            self._touched.update(names)
        elif step.kind == "restore":
            self._touched.difference_update(names)

    def _real(self, names: Iterable[str], now: Snapshot) -> list[str]:
        """Without the files that are as they were."""
        return sorted(name for name in names if self.checkpoints.start.version(name) != now.version(name))

    def _content(self, name: str, now: Snapshot) -> bytes | None:
        return content_of(self._root, name, now.stamps.get(name), SMALL_FILE_BYTES)


def innermost(names: Iterable[str]) -> tuple[str, ...]:
    pairs = itertools.pairwise([*sorted(names), ""])
    return tuple(name for name, following in pairs if not (name.endswith("/") and following.startswith(name)))


def _diff(old: bytes | None, new: bytes | None) -> str:
    if old is None or new is None or b"\0" in old + new:
        return ""
    then, now = (data.decode("utf-8-sig", errors="replace").splitlines() for data in (old, new))
    return clip("\n".join(list(difflib.unified_diff(then, now, n=2, lineterm=""))[2:]), DIFF_CHARACTERS)
