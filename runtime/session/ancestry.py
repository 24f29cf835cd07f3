"""The links between turns. Each names its parent, so the turns of a conversation form a tree."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from inhouse.agent import log
from inhouse.agent.context.earlier_turns import NAMED_FILES, Log
from inhouse.agent.events import Event, RunStarted, StepFinished
from inhouse.agent.workspace.undo.plan import chains
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.session import history
from inhouse.runtime.session.history import SessionRecord


def following(paths: Paths, parent: SessionRecord, start: RunStarted) -> RunStarted:
    """Return a new turn's first event, linked to its parent as that is now."""
    events, _ = _read(parent.file)
    undos = sorted([*_undos_elsewhere(paths, parent), *_undos(events)], key=lambda step: step.at)
    undone = list(chains(edit for step in undos for edit in step.edits))  # An undo and its redo cancel out.
    return replace(
        start,
        conversation=parent.conversation,
        parent=parent.start.session,
        parent_events=len(events),
        undone=tuple(undone[:NAMED_FILES]),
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
            events, is_whole = _read(parent.file)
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
            events, _ = _read(parent.file)
        if events:
            yield events
        child = parent.start


def _previous(paths: Paths, child: RunStarted) -> SessionRecord | None:
    """Return the turn that began last before one whose parent is lost, or which is of 0.1.0 and names none."""
    if child.parent == "" or not child.conversation:
        return None
    earlier = [turn for turn in history.turns(paths, child.conversation) if turn.began < child.at]
    return earlier[-1] if earlier else None


def _read(file: Path) -> tuple[list[Event], bool]:
    """Return a log's events as far as they can be read, and whether that is to its end."""
    events = list[Event]()
    try:
        for event in log.read(file):
            events.append(event)
    except (Problem, OSError):
        return events, False
    return events, True


def _undos(events: Log) -> list[StepFinished]:
    return [event for event in events if isinstance(event, StepFinished) and event.kind == "undo"]


def _undos_elsewhere(paths: Paths, parent: SessionRecord) -> list[StepFinished]:
    """Return the undos of the conversation's other turns since `parent` began. Each is in its own turn's log."""
    undos = []
    for session in history.turn_ids(paths, parent.conversation):
        file = history.log_of(paths, session)
        with contextlib.suppress(OSError):
            if file != parent.file and file.stat().st_mtime > parent.began:
                events, _ = _read(file)
                undos += [step for step in _undos(events) if step.at > parent.began]
    return undos
