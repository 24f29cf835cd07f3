"""Finding the sessions that have been recorded."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from inhouse.agent import log
from inhouse.agent.events import Committed, Event, Finished, GitChange, Resumed, RunStarted, StepFinished
from inhouse.agent.workspace.disk import replace_file
from inhouse.agent.workspace.locks import Locks, key_of
from inhouse.agent.workspace.undo.git_changes import in_effect
from inhouse.agent.workspace.undo.plan import chains
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.scratch import remove
from inhouse.runtime.config.paths import Paths


@dataclass(frozen=True)
class SessionRecord:
    file: Path
    start: RunStarted

    @property
    def folder(self) -> Path:
        """The folder in which it was started. For a run in a worktree that is not its workspace."""
        workspace = Path(self.start.workspace)
        checkout = self.start.checkout
        return checkout.origin / workspace.relative_to(checkout.top) if checkout and checkout.origin else workspace

    @property
    def added(self) -> tuple[Path, ...]:
        """The folders that the user had added."""
        return tuple(map(Path, self.start.added_folders))

    @property
    def conversation(self) -> str:
        """The session of its first turn."""
        return self.start.conversation or self.start.session

    @property
    def began(self) -> float:
        return self.start.at

    def belongs_to(self, folder: Path) -> bool:
        return folder in (self.folder, Path(self.start.workspace))

    def events(self) -> tuple[Event, ...]:
        events = tuple(log.read(self.file))
        if not events or not isinstance(events[0], RunStarted):
            raise _damaged(self.file)
        return events


def record_in(file: Path) -> SessionRecord | None:
    """Return a file's session, or None if it does not start as a log does. Raise a Problem if that line is damaged."""
    start = next(log.read(file), None)
    return SessionRecord(file, start) if isinstance(start, RunStarted) else None


def readable(file: Path) -> tuple[list[Event], bool]:
    """Return a log's events as far as they can be read, and whether that is to its end."""
    events = list[Event]()
    try:
        for event in log.read(file):
            events.append(event)
    except (Problem, OSError):
        return events, False
    return events, True


def records(paths: Paths) -> Iterator[SessionRecord]:
    """Yield every session, the last written first. A file that does not start as a log does is passed over."""
    for file in _newest_first(paths):
        with contextlib.suppress(Problem):
            if record := record_in(file):
                yield record


def named(paths: Paths, session: str) -> SessionRecord | None:
    """Return the session with that id, or None if its log is gone or does not start as a log does."""
    try:
        return record_in(log_of(paths, session))
    except (Problem, OSError, ValueError):
        return None


def log_of(paths: Paths, session: str) -> Path:
    return paths.sessions / f"{session}.jsonl"


def turn_ids(paths: Paths, conversation: str) -> list[str]:
    """Return the ids of a conversation's turns. Only if it has no index, as in 0.1.0, is every session opened."""
    with contextlib.suppress(OSError, ValueError):
        ids = _index_file(paths, conversation).read_text().split()
        if ids and all(name.isprintable() for name in ids):
            return ids
    found = [record for record in records(paths) if record.conversation == conversation]
    return [record.start.session for record in sorted(found, key=lambda record: record.began)]


def turns(paths: Paths, conversation: str) -> list[SessionRecord]:
    """Return a conversation's turns, in the order in which they began."""
    found = filter(None, (named(paths, session) for session in turn_ids(paths, conversation)))
    return sorted(found, key=lambda record: record.began)


def latest_turn(paths: Paths, record: SessionRecord) -> SessionRecord:
    """Return the turn that was last added to a session's conversation."""
    newest = filter(None, (named(paths, session) for session in reversed(turn_ids(paths, record.conversation))))
    return max(record, next(newest, record), key=lambda turn: turn.began)


def leading_to(paths: Paths, last: SessionRecord) -> list[SessionRecord]:
    """Return the turns of a session's conversation up to and including it, after those that it has as a fork."""
    found = []
    for end in reversed(fork_points(paths, last)):
        found += [*(turn for turn in turns(paths, end.conversation) if turn.began < end.began), end]
    return found


def whole(paths: Paths, conversation: str) -> list[SessionRecord]:
    """Return a conversation's turns, after those that it has as a fork."""
    own = turns(paths, conversation)
    return leading_to(paths, own[-1]) if own else []


def fork_points(paths: Paths, last: SessionRecord) -> list[SessionRecord]:
    """Return a session, then the turn from which its conversation was forked, then that one's origin, and so on."""
    found = [last]
    while name := found[-1].start.forked_from:
        origin = named(paths, name)
        if not origin or origin.began >= found[-1].began:
            break
        found.append(origin)
    return found


def note_turn(paths: Paths, record: SessionRecord) -> None:
    """Add a session to its conversation's index. The index can always be made again from the logs."""
    file = _index_file(paths, record.conversation)
    is_new = record.start.parent == "" and not file.exists()
    ids = [] if is_new else turn_ids(paths, record.conversation)
    replace_file(file, "".join(f"{name}\n" for name in dict.fromkeys([*ids, record.start.session])).encode())


def _index_file(paths: Paths, conversation: str) -> Path:
    return paths.sessions / "turns" / quote(conversation, safe="")  # An editor may ask for any name.


def note_last(paths: Paths, record: SessionRecord) -> None:
    """Make a session its folder's last. No clock decides that, and no log has to be readable to tell."""
    for folder in {record.folder, Path(record.start.workspace)}:
        replace_file(_last_file(paths, folder), record.start.session.encode())


def delete(paths: Paths, record: SessionRecord) -> None:
    """Delete a session's log, its long results and images, and the notes that lead to it."""
    session = record.start.session
    for folder in {record.folder, Path(record.start.workspace)}:
        last = _last_file(paths, folder)
        if last.exists() and last.read_bytes() == session.encode():
            last.unlink()
    remove(paths.sessions / session)
    for file in (_index_file(paths, record.conversation), paths.locks / session, record.file):
        file.unlink(missing_ok=True)


def last_in(paths: Paths, folder: Path) -> SessionRecord | None:
    """Give the session that was last run, resumed or undone in `folder`. Raise a Problem if its log is damaged."""
    noted = _last_file(paths, folder)
    name = noted.read_text(errors="replace") if noted.exists() else ""
    files = [log_of(paths, name)] if name and name.isprintable() else _newest_first(paths)
    for file in files:
        record = None
        with contextlib.suppress(Problem, FileNotFoundError):
            record = record_in(file)
        if not record:
            raise _damaged(file)
        if record.belongs_to(folder):
            return record
    return None


def _last_file(paths: Paths, folder: Path) -> Path:
    return paths.sessions / "last" / key_of(folder)


def _newest_first(paths: Paths) -> list[Path]:
    return sorted(paths.sessions.glob("*.jsonl"), key=lambda file: (file.stat().st_mtime_ns, file), reverse=True)


def _damaged(file: Path) -> Problem:
    cause = f"The log {file} is damaged or gone, so what that session changed is not known."
    return Problem(cause, "To use another session, give its id. To list them, run: inhouse sessions")


def find(paths: Paths, name: str | None) -> SessionRecord:
    """Find a session by its id or either end of it. Without a name, return this folder's last."""
    if name is None:
        here = Path.cwd().resolve()
        if record := last_in(paths, here):
            return record
        above = next((record for record in records(paths) if any(map(record.belongs_to, here.parents))), None)
        remedy = f"The last one above it is {above.start.session}, in {above.folder}: give that id. " if above else ""
        raise UsageProblem(f"There is no session in {here}.", f"{remedy}To see them all, run: inhouse sessions --all")
    file = find_log(paths, name)
    if not (record := record_in(file)):
        raise _damaged(file)
    return record


def find_log(paths: Paths, name: str) -> Path:
    """Find a session's log by its id or either end of it."""
    files = [file for file in paths.sessions.glob("*.jsonl") if file.stem.startswith(name) or file.stem.endswith(name)]
    if len(files) != 1 or not name:
        count = f"{len(files)} sessions match" if files else "No session matches"
        raise UsageProblem(f"{count} {name!r}.", "For their ids, run: inhouse sessions --all")
    return files[0]


def ending(events: Sequence[Event]) -> Finished | None:
    """Return how a session ended. That is None while it runs, and after a kill."""
    last = next((event for event in reversed(events) if isinstance(event, Finished | Resumed)), None)
    return last if isinstance(last, Finished) else None


def steps(events: Sequence[Event]) -> list[StepFinished]:
    """Return the steps that changed something, numbered from 1."""
    return [event for event in events if isinstance(event, StepFinished) and event.number]


def git_changes(events: Sequence[Event]) -> list[GitChange]:
    """Return what a session did to repositories, the commit of --commit included."""
    return [change for event in events if isinstance(event, StepFinished | Committed) for change in event.git]


def is_in_effect(events: Sequence[Event]) -> bool:
    """Return whether a session has changed a file or a repository, and that has not been taken back."""
    return bool(changed_files(events) or in_effect(git_changes(events)))


def changed_files(events: Sequence[Event]) -> list[str]:
    """Return the files in which a session's changes have not been taken back."""
    by_file = defaultdict[str, list[StepFinished]](list)
    for step in steps(events):
        for edit in step.edits:
            by_file[edit.path].append(step)
    differing = chains(edit for step in steps(events) for edit in step.edits)
    return [name for name in differing if not _cancel_out(by_file[name])]


def _cancel_out(file_steps: Sequence[StepFinished]) -> bool:
    """Say whether the undos among a file's steps have taken all others back.

    The file's versions cannot tell that if an undo has kept or overwritten the user's own edits.
    """
    reversed_times = Counter[int | None]()
    for step in reversed(file_steps):
        applied_times = 1 - reversed_times[step.number]
        if applied_times and not step.takes_back:
            return False
        reversed_times.update(dict.fromkeys(step.takes_back, applied_times))
    return True


def state(paths: Paths, record: SessionRecord, events: Sequence[Event]) -> str:
    end = ending(events)
    changed = steps(events)
    if Locks(paths.locks).is_held(record.start.session):
        return "running"
    if changed and changed[-1].kind == "undo" and not is_in_effect(events):
        return "undone"
    return end.outcome if end else "killed"
