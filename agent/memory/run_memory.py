"""Memory as one run uses it. If it fails, that costs one warning, never the run."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.events import Event
from inhouse.agent.memory import episodes, recall, staleness
from inhouse.agent.memory.memory import Added, Memory, StoredNote
from inhouse.agent.memory.note import Kind
from inhouse.agent.memory.recall import Recall
from inhouse.agent.memory.scope import ScopeName
from inhouse.agent.text.clipping import one_line
from inhouse.agent.workspace.files import ToolError
from inhouse.hardware.errors import Problem, UsageProblem

CANDIDATES = 20
OFF = "Memory cannot be used in this run."


@dataclass
class RunMemory:
    memory: Memory
    workspace: Path
    session: str
    floor: float
    tell: Callable[[str], None]
    failed: bool = field(default=False, init=False)

    def recall(self, task: str, budget: int, *, lessons: bool, told: Collection[str] = ()) -> Recall:
        """Choose the notes to show with a task. The episodes of the sessions in `told` are left out."""
        with contextlib.suppress(ToolError), self._guarded():
            known = {("episode", f"run {session}") for session in told}
            named = staleness.fingerprints(self.memory.project, staleness.named_in(task, self.workspace))
            found = [
                each
                for each in self.memory.search(task, CANDIDATES)
                if (each.note.kind, each.note.source) not in known and recall.may_bear_on(each.note, named)
            ]
            chosen = recall.choose(found, budget, self.floor, lessons=lessons)
            for stored in chosen.withheld:
                files = one_line(", ".join(stored.stale), 100)
                text = one_line(stored.note.text, 100)
                self.tell(f"Not recalled, since {files} changed: {text}")
                self.tell(f"If it still holds, run: inhouse memory confirm {stored.note.id}")
            self._used(chosen.shown)
            return chosen
        return Recall()

    def look_up(self, query: str) -> Sequence[StoredNote]:
        """Return the notes that match a query of the model's."""
        with self._guarded():
            found = self.memory.search(query, recall.MOST)
            return self._used([stored for stored in found if stored.score >= self.floor * recall.WHEN_ASKED])

    def propose(self, text: str, kind: Kind, scope: ScopeName, files: Sequence[Path], replaces: str) -> Added:
        with self._guarded():
            if replaces and not any(stored.scope.name == scope for stored in self.memory.find(replaces)):
                raise ToolError(f"The {scope}'s notes have none with the id {replaces}.")
            named = staleness.named_in(text, self.workspace) if kind == "fact" else []
            note = self.memory.draft(text, kind, f"model in run {self.session}", [*files, *named], replaces)
            return self.memory.propose(note, scope)

    def keep(self, facts: Sequence[str]) -> bool:
        """Store facts in the user's own words, which need no approval. Say whether all were kept."""
        with contextlib.suppress(ToolError), self._guarded():
            for fact in facts:
                named = staleness.named_in(fact, self.workspace)
                added = self.memory.add(self.memory.draft(fact, "fact", f"user in run {self.session}", named))
                self.tell(f"Remembered as {added.note.id}: {one_line(fact, 200)}")
                for old in added.superseded:
                    self.tell(f"It supersedes: {one_line(old.text, 200)}")
            return True
        return False

    def finish(self, events: Sequence[Event]) -> None:
        """Store the run's own notes, and tell the user of any that wait for approval."""
        with contextlib.suppress(ToolError), self._guarded():
            self.memory.record(episodes.notes_of(events, self.memory.project))
            if waiting := len(self.memory.proposals()):
                self.tell(f"Notes that wait for your approval: {waiting}. Run: inhouse memory review")

    def _used(self, notes: Sequence[StoredNote]) -> Sequence[StoredNote]:
        for stored in notes:
            self.memory.used(stored)
        return notes

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Turn any failure into a ToolError. One that is not caused by the input turns memory off for the run."""
        if self.failed:
            raise ToolError(OFF)
        try:
            yield
        except UsageProblem as problem:
            raise ToolError(problem.cause) from problem
        except (Problem, OSError) as problem:
            self.failed = True
            self.tell(f"Memory is off for this run. {problem}")
            raise ToolError(OFF) from problem
