"""A session as one process holds it: it alone has the folder and the log, and first finishes what a kill left open."""

import contextlib
import os
import secrets
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from inhouse.agent import log
from inhouse.agent.context.unfinished_calls import missing_results
from inhouse.agent.events import Checkout, Event, Resumed, RunStarted, StepFinished, StepStarted
from inhouse.agent.run import resumption
from inhouse.agent.tools.image_store import ImageStore
from inhouse.agent.user import Watcher
from inhouse.agent.workspace import worktrees
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.checkpoints.recorder import Caps, Checkpoints
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.files import StandIn, Workspace
from inhouse.agent.workspace.git import commit, repository, worktree
from inhouse.agent.workspace.git.command import search_path
from inhouse.agent.workspace.git.commit_message import commit_message
from inhouse.agent.workspace.locks import Locks
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import with_rules, workspace_at
from inhouse.runtime.config.settings import Settings, to_keep
from inhouse.runtime.display.run_view import some_of
from inhouse.runtime.session import trail
from inhouse.runtime.session.added_folders import is_intact
from inhouse.runtime.session.history import SessionRecord, ending, note_last, note_turn, steps
from inhouse.serving.chat import Delta

HEARTBEAT_SECONDS = 0.5
"""How often a running session touches its log."""
GRACE_SECONDS = 2
"""After a kill, the log's time plus this is taken for the time of death."""
Tell = Callable[[str], None]


class FolderBusy(Problem):
    pass


@dataclass
class Session:
    paths: Paths
    settings: Settings
    tell: Tell
    name: str
    root: Path
    checkout: Checkout | None
    events: list[Event]
    """The whole log, kept up to date."""
    added: tuple[Path, ...] = ()
    """The folders that it works in besides `root`."""

    @property
    def start(self) -> RunStarted | None:
        """The log's first event, once the session has begun."""
        return next((event for event in self.events[:1] if isinstance(event, RunStarted)), None)

    def workspace(self) -> Workspace:
        """Return the workspace. For a new run with --worktree, make it first."""
        if self.checkout and not self.root.is_relative_to(self.checkout.top):
            top = self.paths.worktrees / self.name
            folder = self.checkout.top / self.root.relative_to(top)
            self.checkout = worktree.add(self.checkout, folder, top, f"inhouse/{self.name}")
            self.root.mkdir(parents=True, exist_ok=True)
        if not (self.checkout and self.checkout.origin):
            return workspace_at(self.root, self.paths, self.added)
        stand_in = StandIn(Path(self.checkout.top), Path(self.checkout.origin), self.checkout.lent)
        return replace(workspace_at(self.root, self.paths), stand_in=stand_in)

    @contextlib.contextmanager
    def running(
        self, start: RunStarted, workspace: Workspace, sources: Collection[str], watch: Watcher
    ) -> Iterator[tuple[Changes, Watcher]]:
        """Begin the session with `start`, or go on with it. `events` is then ready for the loop."""
        watch = trail.watching(watch, start, self.settings, workspace.masks.masked, is_resumed=bool(self.events))
        if self.events:
            watch(self.events[0])
            with self.reopened(watch, workspace) as (changes, record):
                self._resume(changes, record, start.time)
                yield changes, record
                self.commit(changes, record)
            return
        checkpoints = self._checkpoints(workspace)
        checkpoints.begin(sources)
        if names := sorted({checkpoints.coverage.ignored_entry(name) or name for name in checkpoints.uncovered}):
            self.tell(f"Too large for undo, or unreadable, and so not changed without asking: {some_of(names)}")
        with self.recording(watch, checkpoints.store) as record, self._heartbeat():
            settings = to_keep(self.settings)
            start = replace(start, added_folders=tuple(map(str, self.added)))
            record(replace(start, checkpoint=checkpoints.start.id, settings=settings, checkout=self.checkout))
            self._note_last()
            changes = Changes(checkpoints, record)
            try:
                yield changes, record
            finally:
                self._tidy_worktrees()
            self.commit(changes, record)

    @contextlib.contextmanager
    def reopened(
        self, watch: Watcher = lambda _: None, workspace: Workspace | None = None
    ) -> Iterator[tuple[Changes, Watcher]]:
        """Open the session's checkpoints again, and complete what a kill or damage has left of its log."""
        checkpoints = self._checkpoints(workspace or with_rules(self.workspace(), self.paths))
        died = self.log.stat().st_mtime + GRACE_SECONDS
        self._restore_lost_steps(checkpoints.store)
        marks = [event for event in self.events if isinstance(event, RunStarted | StepStarted | StepFinished)]
        checkpoints.reopen(marks[0].checkpoint, marks[-1].checkpoint)
        with self.recording(watch, checkpoints.store) as record:
            self._note_last()
            changes = Changes(checkpoints, record, self.events)
            later = changes.finish_killed(marks[-1], died) if isinstance(marks[-1], StepStarted) else ()
            if later:
                self.tell(f"Changed after the session was killed, and so taken to be yours: {some_of(later)}")
            self._tidy_worktrees()
            with self._heartbeat():
                yield changes, record

    @property
    def owes_commit(self) -> bool:
        end = ending(self.events)
        wanted = bool(self.checkout and self.checkout.commits)
        return wanted and end is not None and end.outcome == "done" and end is self.events[-1]

    def commit(self, changes: Changes, record: Watcher) -> None:
        if self.owes_commit:
            start = self.events[0]
            end = ending(self.events)
            assert isinstance(start, RunStarted) and end
            if made := commit.commit(start, changes, commit_message(start, end, changes)):
                record(made)
            else:
                self.tell("There is nothing to commit.")

    def _restore_lost_steps(self, store: Store) -> None:
        with log.appending(self.log) as append:
            for step in lost_steps(store, self.name, self.events):
                last = next(
                    each for each in reversed(self.events) if isinstance(each, RunStarted | StepStarted | StepFinished)
                )
                started: list[Event] = (
                    [] if isinstance(last, StepStarted) else [StepStarted(step.kind, last.checkpoint, at=step.at)]
                )
                for event in [*started, step]:
                    append(event)
                    self.events.append(event)

    def _note_last(self) -> None:
        start = self.events[0]
        assert isinstance(start, RunStarted)
        record = SessionRecord(self.log, start)
        note_turn(self.paths, record)
        note_last(self.paths, record)

    def _tidy_worktrees(self) -> None:
        """Remove the worktrees of killed attempts, and say where those of killed sub-agents are."""
        worktrees.remove_abandoned(self.paths.subagent_worktrees, Locks(self.paths.locks), self.name)
        for folder in worktrees.left_by(self.name, self.paths.subagent_worktrees):
            self.tell(f"A sub-agent was interrupted before its work was merged. Its files are in {folder}")

    def _resume(self, changes: Changes, record: Watcher, time: str) -> None:
        record(Resumed(time))
        for result in missing_results(self.events):
            record(result)
        if changed := resumption.changed_since(self.events, changes.checkpoints):
            record(resumption.news(changed))

    @property
    def log(self) -> Path:
        return self.paths.sessions / f"{self.name}.jsonl"

    @property
    def images(self) -> ImageStore:
        return ImageStore(self.paths.sessions, self.name)

    def _checkpoints(self, workspace: Workspace) -> Checkpoints:
        settings = self.settings
        caps = Caps(settings.undo_store_mib * 2**20, settings.undo_file_mib * 2**20, settings.undo_ignored_mib * 2**20)
        return Checkpoints(
            workspace, Store(self.paths.checkpoints, Locks(self.paths.locks), self.root), self.name, caps
        )

    @contextlib.contextmanager
    def recording(self, watch: Watcher, store: Store) -> Iterator[Watcher]:
        with log.appending(self.log) as append, log.appending(store.step_log(self.name)) as append_copy:

            def record(event: Event | Delta) -> None:
                try:  # What has been shown is in the log, whenever a kill comes.
                    if not isinstance(event, Delta):
                        append(event)
                        self.events.append(event)
                    if isinstance(event, StepFinished) and event.number:
                        append_copy(event)
                finally:  # A full disk must not cost the report.
                    watch(event)

            yield record

    @contextlib.contextmanager
    def _heartbeat(self) -> Iterator[None]:
        over = threading.Event()

        def beat() -> None:
            while not over.wait(HEARTBEAT_SECONDS):
                with contextlib.suppress(OSError):
                    os.utime(self.log)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            over.set()


def new_name() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


@contextlib.contextmanager
def new(
    folder: Path,
    paths: Paths,
    settings: Settings,
    tell: Tell,
    *,
    wait: bool,
    in_worktree: bool = False,
    commits: bool = False,
    added: Sequence[Path] = (),
) -> Iterator[Session]:
    if in_worktree and added:
        raise UsageProblem("--worktree makes no copy of an added folder.", "Leave out --worktree or --add-dir.")
    name = new_name()
    root = folder.resolve()
    search_path(root)
    checkout = repository.find(root, commits=commits) if in_worktree or commits else None
    if checkout and in_worktree:
        for own in (Path.home().resolve(), paths.worktrees):
            if own.is_relative_to(checkout.top):
                raise UsageProblem(f"The checkout {checkout.top} holds {own}.", "Leave out --worktree.")
        worktree.require_commit(checkout, root)
        root = paths.worktrees / name / root.relative_to(checkout.top)
    with _locked(paths, name, [root, *added], tell if wait else None):
        yield Session(paths, settings, tell, name, root, checkout, [], tuple(added))


@contextlib.contextmanager
def again(paths: Paths, settings: Settings, tell: Tell, record: SessionRecord, *, wait: bool) -> Iterator[Session]:
    start = record.start
    root = Path(record.start.workspace)
    store_of(paths, record)
    require_idle(paths, start.session)
    if not is_intact(root):
        raise Problem(f"Session {start.session} worked in {root}, which is gone.", "Put the folder back there first.")
    added = tuple(filter(is_intact, record.added))
    with _locked(paths, start.session, [root, *added], tell if wait else None):
        yield Session(paths, settings, tell, start.session, root, start.checkout, list(record.events()), added)


def require_idle(paths: Paths, session: str) -> None:
    if Locks(paths.locks).is_held(session):
        raise FolderBusy(f"Session {session} is still running.", "Wait for it to end, or stop it with Ctrl-C.")


def lost_steps(store: Store, session: str, events: Sequence[Event]) -> list[StepFinished]:
    """Give the steps that the store has a copy of, but that the log has lost with its end."""
    logged = len(steps(events))
    lost = []
    with contextlib.suppress(Problem, FileNotFoundError):  # The log may well be whole though the copy is not.
        for step in log.read(store.step_log(session)):
            if isinstance(step, StepFinished) and (step.number or 0) > logged:
                lost.append(step)
    return lost


def store_of(paths: Paths, record: SessionRecord) -> Store:
    """Return the store with a session's checkpoints, or raise a Problem if they are gone."""
    store = Store(paths.checkpoints, Locks(paths.locks), Path(record.start.workspace))
    name = record.start.session
    if not store.has(name):
        raise Problem(
            f"Session {name} has no checkpoints: they were pruned or deleted.",
            f"To see what it did, run: inhouse show {name}",
        )
    return store


@contextlib.contextmanager
def _locked(paths: Paths, name: str, roots: Sequence[Path], tell: Tell | None) -> Iterator[None]:
    """Hold the folders and the session. If another run has one, wait only if there is a `tell` to say so."""

    def on_wait() -> None:
        busy = f"Another run is working in {' or '.join(map(str, roots))}, or in a folder above or below it."
        if not tell:
            raise FolderBusy(busy, "Wait for it to end, or stop it. To find it, run: inhouse sessions --all")
        tell(f"{busy} Waiting for it to end. A run with --worktree need not wait.")

    locks = Locks(paths.locks)
    with contextlib.ExitStack() as stack:
        if Path.home().resolve() not in roots:  # A run there changes nothing, and would keep every project waiting.
            stack.enter_context(locks.working_in(roots, on_wait))
        stack.enter_context(locks.held(name))
        yield
