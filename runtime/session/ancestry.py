"""The links between turns. Each names its parent, so the turns of a conversation form a tree."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from inhouse.agent.context.earlier_turns import NAMED_FILES, Log
from inhouse.agent.events import RunStarted, StepFinished
from inhouse.agent.workspace.undo.plan import chains
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.session import history
from inhouse.runtime.session.history import SessionRecord


def following(paths: Paths, parent: SessionRecord, start: RunStarted, left: Sequence[SessionRecord] = ()) -> RunStarted:
    """Return a new turn's first event, linked to its parent as that is now.

    If `start` names another conversation than the parent's, it begins a fork, which may have `left` turns behind.
    """
    events, _ = history.readable(parent.file)
    undos = [*_undos_elsewhere(paths, parent), *_undos(events)]
    edits = [edit for step in sorted(undos, key=lambda step: step.at) for edit in step.edits]
    undone = list(chains(edits))  # What has been redone drops out.
    is_fork = start.conversation not in ("", parent.conversation)
    return replace(
        start,
        conversation=start.conversation or parent.conversation,
        parent=parent.start.session,
        forked_from=parent.start.session if is_fork else parent.start.forked_from,
        parent_events=len(events),
        undone=tuple(undone[:NAMED_FILES]),
        newer=tuple(_still_changed(left)[:NAMED_FILES]),
        at=max(start.at, round(parent.began + 0.001, 3)),  # This orders the turns, even if the clock was set back.
    )


def logs_before(paths: Paths, start: RunStarted, tell: Callable[[str], None]) -> Iterator[Log]:
    """Yield the log of a turn's parent, then that of its parent, and so on, each as it was when its child began.

    A log is read only when it is asked for. What is lost of one is reported to `tell`, and passed over.
    """
    child = start
    while True:
        parent = history.named(paths, child.parent) if child.parent else None
        if parent and parent.began < child.at:
            events, is_whole = history.readable(parent.file)
            if len(events) < child.parent_events or not (is_whole or len(events) > child.parent_events):
                tell(f"The log {parent.file} is damaged, so the model does not get the end of that turn.")
            events = events[: child.parent_events]
        else:
            if child.parent:
                file = history.log_of(paths, child.parent)
                tell(f"The log {file} is damaged or gone, so the conversation goes on without that turn.")
            parent = _previous(paths, child)
            if not parent:
                return
            events, _ = history.readable(parent.file)
        if events:
            yield events
        child = parent.start


def _previous(paths: Paths, child: RunStarted) -> SessionRecord | None:
    """Return the turn that began last before one whose parent is lost, or which is of 0.1.0 and names none."""
    if child.parent == "" or not child.conversation:
        return None
    earlier = [turn for turn in history.turns(paths, child.conversation) if turn.began < child.at]
    return earlier[-1] if earlier else None


def _still_changed(turns: Sequence[SessionRecord]) -> list[str]:
    """Return the files whose changes by these turns are in effect, and those that were newer already for them."""
    names = set[str]()
    for turn in turns:
        events, _ = history.readable(turn.file)
        names.update(history.changed_files(events), turn.start.newer)
    return sorted(names)


def _undos(events: Log) -> list[StepFinished]:
    return [event for event in events if isinstance(event, StepFinished) and event.kind == "undo"]


def _ids_before(paths: Paths, parent: SessionRecord) -> Iterator[str]:
    """Yield the ids of a turn and of those that lead to it, without opening each of their logs."""
    for end in history.fork_points(paths, parent):
        yield from itertools.takewhile(end.start.session.__ne__, history.turn_ids(paths, end.conversation))
        yield end.start.session


def _undos_elsewhere(paths: Paths, parent: SessionRecord) -> list[StepFinished]:
    """Return the undos, since `parent` began, of the turns that lead to it. Each is in its own turn's log."""
    undos = []
    for session in _ids_before(paths, parent):
        file = history.log_of(paths, session)
        with contextlib.suppress(OSError):
            if file != parent.file and file.stat().st_mtime > parent.began:
                events, _ = history.readable(file)
                undos += [step for step in _undos(events) if step.at > parent.began]
    return undos
