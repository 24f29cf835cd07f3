"""The sessions of the listed folders. A page asks often, so a log is read again only when it has grown."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.console.folders import Folders
from inhouse.runtime.session import history
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.history import SessionRecord


@dataclass(frozen=True)
class StoredTurn:
    record: SessionRecord
    state: str


@dataclass
class Archive:
    paths: Paths
    folders: Folders
    _known: dict[Path, tuple[int, StoredTurn | None]] = field(default_factory=dict)
    """Each log's turn is kept with the size that the file had when it was read."""
    forks: dict[str, Branch] = field(default_factory=dict)
    """The forks that the page has made, by name. Until its first turn, a fork is in no log."""

    def conversations(self) -> dict[str, list[StoredTurn]]:
        """Return each conversation's turns, in order. This blocks."""
        known = {}
        for file in self.paths.sessions.glob("*.jsonl"):
            with contextlib.suppress(OSError):
                size = file.stat().st_size
                then, turn = self._known.get(file, (-1, None))
                is_settled = size == then and not (turn and turn.state == "running")
                known[file] = size, turn if is_settled else self._read(file)
        self._known = known
        found: dict[str, list[StoredTurn]] = {}
        for turn in sorted((turn for _, turn in known.values() if turn), key=lambda turn: turn.record.began):
            found.setdefault(turn.record.conversation, []).append(turn)
        return found

    def branch(self, name: str) -> Branch:
        """Return a conversation, with the turns that it has as a fork. An unknown one has no turns. This blocks."""
        own = [turn.record for turn in self.conversations().get(name, [])]
        if not own:
            return self.forks.get(name, Branch(name))
        origin = history.named(self.paths, own[0].start.forked_from) if own[0].start.forked_from else None
        inherited = history.leading_to(self.paths, origin) if origin else []
        return Branch(name, [*(record for record in inherited if self.folders.holds(record.folder)), *own])

    def state(self, record: SessionRecord) -> str:
        """Return the state that a turn had when the logs were last read."""
        _, turn = self._known.get(record.file, (0, None))
        return turn.state if turn else "damaged"

    def session(self, name: str) -> SessionRecord:
        for turns in self.conversations().values():
            for turn in turns:
                if turn.record.start.session == name:
                    return turn.record
        raise Refusal("No listed folder has such a run.", 404)

    def _read(self, file: Path) -> StoredTurn | None:
        record = None
        try:
            record = history.record_in(file)
            if not (record and self.folders.holds(record.folder)):
                return None
            return StoredTurn(record, history.state(self.paths, record, record.events()))
        except Problem:
            return StoredTurn(record, "damaged") if record else None
