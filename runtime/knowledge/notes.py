"""What the user does with notes, at the terminal or on the page."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from inhouse.agent.memory import recall, staleness
from inhouse.agent.memory.memory import Added, Memory, StoredNote
from inhouse.agent.memory.note import Kind
from inhouse.agent.memory.scope import ScopeName
from inhouse.hardware.errors import UsageProblem


def add(
    memory: Memory, text: str, kind: Kind, where: ScopeName, here: Path, files: Sequence[Path] = (), replaces: str = ""
) -> Added:
    """Add a note of the user's. A fact about the project also depends on the files below `here` that it names."""
    named = staleness.named_in(text, here) if kind == "fact" and where == "project" else []
    return memory.add(memory.draft(text, kind, "user", [*(file.resolve() for file in files), *named], replaces), where)


def search(memory: Memory, query: str, limit: int, recall_floor: float) -> list[StoredNote]:
    """Return the notes that the agent would find if it asked for `query`, the best first."""
    return [held for held in memory.search(query, limit) if held.score >= recall_floor * recall.WHEN_ASKED]


def described(held: StoredNote) -> dict[str, Any]:
    note = held.note
    score = {"score": round(held.score, 3)} if held.excerpt else {}
    about = {"id": note.id, "scope": held.scope.name, "kind": note.kind, "source": note.source, "date": str(note.date)}
    return about | {"text": note.text, "files": list(note.files), "stale": held.stale} | score


def superseded_by(memory: Memory, proposal: StoredNote) -> list[str]:
    """Give the texts of the notes that a proposal would supersede, for the user to see before approving it."""
    return [held.note.text for held in memory.outdated_by(proposal.note, proposal.scope.name)]


def known(memory: Memory, name: str, where: ScopeName | None = None) -> list[StoredNote]:
    if not (found := memory.find(name, where)):
        raise unknown(name, memory.notes())
    return found


def unknown(name: str, notes: Sequence[StoredNote], command: str = "list") -> UsageProblem:
    names = [held.note.id for held in notes]
    near = [known for known in names if name and name in known] or difflib.get_close_matches(name, names, n=1)
    remedy = f"Did you mean {near[0]}?" if near else f"To see the ids, run: inhouse memory {command}"
    return UsageProblem(f"No memory here has the id {name!r}.", remedy)
