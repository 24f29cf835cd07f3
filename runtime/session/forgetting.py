"""Deleting sessions, with every copy that inhouse has made of what they hold.

A turn repeats those before it in its summaries, so a conversation is deleted whole, together with its forks.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from inhouse.agent.code.code_search import CodeSearch
from inhouse.agent.code.sources import Sources
from inhouse.agent.documents import store as documents
from inhouse.agent.events import Event, Finished, RunStarted, Steered
from inhouse.agent.memory import episodes, recall
from inhouse.agent.memory.providers.file_provider import parts_of
from inhouse.agent.workspace import worktrees
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.locks import Locks, key_of
from inhouse.hardware.scratch import remove
from inhouse.runtime.config import saved_rules, trust
from inhouse.runtime.config.paths import Paths, name_for
from inhouse.runtime.config.settings import load
from inhouse.runtime.knowledge import memories
from inhouse.runtime.session import history, trail, typed_lines, typed_secrets
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.session import require_idle

RECALLED = re.compile(
    rb'(?:\[episodes/[\w-]+\] )?(?:episode|lesson) of [\d-]{10}: (\\"(?:[^\\"]|\\[^\\"]|\\\\(?:\\.|[^\\"]))*\\")'
)
"""This finds a note as it was quoted to the model. In a log, that JSON string is inside another."""


def with_dependants(chosen: Iterable[SessionRecord], stored: Iterable[SessionRecord]) -> list[SessionRecord]:
    """Return all turns of the chosen sessions' conversations and of their forks, the oldest first."""
    conversations = {record.conversation for record in chosen}
    sessions = set[str]()
    found = []
    for record in sorted(stored, key=lambda record: record.began):
        if record.conversation in conversations or record.start.forked_from in sessions:
            sessions.add(record.start.session)
            found.append(record)
    return found


def delete(paths: Paths, records: Sequence[SessionRecord]) -> None:
    """Delete whole conversations. The logs go last, so that a deletion which was cut short can be repeated."""
    sessions = [record.start.session for record in records]
    locks = Locks(paths.locks)
    with locks.held("deleting"):
        for session in sessions:
            require_idle(paths, session)
        address = load(paths.settings).trail
        for record in records:
            trail.send(address, "deleted", {"session": record.start.session, "folder": record.start.workspace})
        logs = {record.file: history.readable(record.file)[0] for record in records}
        by_workspace = defaultdict[Path, list[SessionRecord]](list)
        for record in records:
            by_workspace[Path(record.start.workspace)].append(record)
        for workspace, turns in by_workspace.items():
            events = [event for turn in turns for event in logs[turn.file]]
            _forget_changed_files(paths, workspace, events)
        _forget_typed_lines(paths, records)
        memories.forget_runs(paths, sessions)
        _blank_recalled(paths, logs.values())
        for state in paths.saved_prompts.glob("*"):  # Their names do not say whose they are.
            state.unlink(missing_ok=True)
        Store(paths.checkpoints, locks, paths.checkpoints).erase(sessions)
        for record in reversed(records):
            typed_secrets.delete(paths, record.conversation)
            history.delete(paths, record)


def delete_folder_state(paths: Paths, folder: Path) -> None:
    """Delete what is kept of a folder beside its sessions: notes, indexes, typed lines, permissions and cases."""
    name = name_for(folder)
    memories.delete(paths, folder)
    saved_rules.delete(paths, folder)
    trust.revoke(paths, folder)
    copies = (paths.code_index(folder), *paths.histories.glob(f"{key_of(folder)}-*"), *paths.evals.glob(f"{name}-*"))
    for copy in copies:
        remove(copy)
    typed_lines.file_of(paths, folder).unlink(missing_ok=True)


def worktrees_of(paths: Paths, sessions: Iterable[str]) -> list[Path]:
    """Return the sessions' checkouts. They may hold work that is nowhere else, so they are never deleted."""
    found = []
    for session in sessions:
        found += [paths.worktrees / session, *worktrees.left_by(session, paths.subagent_worktrees)]
    return [top for top in found if top.exists()]


def _forget_typed_lines(paths: Paths, deleted: Sequence[SessionRecord]) -> None:
    """Leave in the history of each folder only the lines that its other sessions hold too."""
    files = {record.file for record in deleted}
    kept = [record for record in history.records(paths) if record.file not in files]
    for folder in {record.folder for record in deleted}:
        if typed_lines.file_of(paths, folder).exists():
            events = (event for each in kept if each.folder == folder for event in history.readable(each.file)[0])
            typed_lines.keep_only(paths, folder, _typed(events))


def _typed(events: Iterable[Event]) -> list[str]:
    return [e.task if isinstance(e, RunStarted) else e.text for e in events if isinstance(e, RunStarted | Steered)]


def _forget_changed_files(paths: Paths, workspace: Path, events: Sequence[Event]) -> None:
    """Take the files that the sessions changed out of the code index. The next search reads them as they are now."""
    folder = paths.code_index(workspace)
    names = {edit.path for step in history.steps(events) for edit in step.edits}
    if names and folder.exists():
        files = Workspace(workspace, document_texts=paths.document_texts(workspace))
        for name in names:
            documents.forget(files, workspace / name)
        CodeSearch(folder, Sources(files, ()), None).index.scrub(names)


def _blank_recalled(paths: Paths, logs: Iterable[Sequence[Event]]) -> None:
    """Overwrite the sessions' episodes in the logs of other runs, which recalled them.

    No byte moves, so a run that is still writing its log is not disturbed.
    """
    texts = set[bytes]()
    endings = (events[: at + 1] for events in logs for at, event in enumerate(events) if isinstance(event, Finished))
    for events in endings:  # A session that was resumed has several.
        for note in episodes.notes_of(events, Path("/")):
            texts.update(json.dumps(recall.as_string(text))[1:-1].encode() for text in (note.text, *parts_of(note)))
    for file in paths.sessions.glob("*.jsonl") if texts else ():
        found = [match for match in RECALLED.finditer(file.read_bytes()) if match[1] in texts]
        if found:
            before = file.stat()
            with file.open("r+b") as log:
                for match in found:
                    os.pwrite(log.fileno(), b"(a deleted note)".ljust(len(match[0])), match.start())
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
