"""The rules of memory, whichever provider keeps the notes: scopes, approval, merging, staleness and forgetting."""

import datetime
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from inhouse.agent.memory import similarity, staleness
from inhouse.agent.memory.note import FROM_RUNS, Kind, Note, id_for
from inhouse.agent.memory.providers.protocol import Provider
from inhouse.agent.memory.scope import Scope, ScopeName
from inhouse.agent.secrets.masks import Masks
from inhouse.agent.text.lines import plain_text
from inhouse.hardware.errors import UsageProblem

MAX_CHARACTERS = 4000
COMPARED = 10
"""This many notes are compared with a new one, which may repeat or correct them."""
NARROWEST_FIRST: tuple[ScopeName, ...] = ("project", "agent", "user")


@dataclass(frozen=True)
class StoredNote:
    """This is a note together with the scope and the provider that keep it."""

    note: Note
    scope: Scope
    provider: Provider
    stale: tuple[str, ...]
    """These files have changed since the note was written."""
    score: float = 0
    excerpt: str = ""


@dataclass(frozen=True)
class Added:
    """This says what became of a note that was added or proposed."""

    note: Note
    how: Literal["new", "merged", "proposed"]
    superseded: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Memory:
    """Memory holds the notes of all scopes that a project can see."""

    project: Path
    scopes: Mapping[ScopeName, Scope]
    review: bool = True

    def draft(self, text: str, kind: Kind, source: str, files: Iterable[Path] = (), replaces: str = "") -> Note:
        """Make a note with its secrets masked, without storing it."""
        text = Masks().masked(plain_text(text))
        if not text:
            raise UsageProblem("There is nothing to remember: the text is empty.", "Give one fact, in a sentence.")
        if len(text) > MAX_CHARACTERS:
            raise UsageProblem(
                f"The text has {len(text):,} characters, and a memory holds {MAX_CHARACTERS:,}.",
                "Remember one fact at a time.",
            )
        prints = staleness.fingerprints(self.project, files)
        return Note(id_for(text), text, kind, source, files=prints, replaces=(replaces,) if replaces else ())

    def add(self, note: Note, where: ScopeName = "project", may_supersede: Collection[str] | None = None) -> Added:
        """Keep a note. If `may_supersede` is given, only the notes with those texts can give way to it."""
        scope = self.scope(where)
        if where != "project":  # It will be recalled in other projects too.
            note = replace(note, files={str(self.project / path): mark for path, mark in note.files.items()})
        with scope.files.index.locked():
            same = [stored for stored in self._near(scope, note) if similarity.repeats(note.text, stored.note.text)]
            outdated = self.outdated_by(note, where)
            if may_supersede is not None:
                spared = {stored.note.id for stored in outdated if stored.note.text not in may_supersede}
                outdated = [stored for stored in outdated if stored.note.id not in spared]
                note = replace(note, replaces=tuple(name for name in note.replaces if name not in spared))
            is_named = any(stored.note.id in note.replaces for stored in outdated)
            files: dict[str, str] = {}
            for stored in same:
                files |= self._renewed(stored.note)
            note = replace(note, files={**files, **note.files})
            provider = scope.provider_for(note)
            if same and not is_named:
                provider = same[0].provider
                note = replace(same[0].note, date=note.date, files=note.files)
            else:
                note = _with_free_id(note, scope)
            repeated = same if may_supersede is None else []
            olds = {stored.note.id: stored for stored in repeated + outdated if stored.note.id != note.id}
            note = _replacing(note, [stored.note for stored in olds.values()])
            provider.put(note)
            for stored in olds.values():
                scope.superseded.put(stored.note)
                stored.provider.remove(stored.note.id)
            if olds:
                scope.files.sync()
        return Added(note, "merged" if same else "new", tuple(stored.note for stored in olds.values()))

    def outdated_by(self, note: Note, where: ScopeName) -> list[StoredNote]:
        """Return the notes that `note` would supersede: those that it names, and those that it corrects."""
        scope = self.scope(where)
        named = [stored for name in note.replaces for stored in self.find(name, where)]
        corrected = [stored for stored in self._near(scope, note) if similarity.corrects(note.text, stored.note.text)]
        return list({stored.note.id: stored for stored in named + corrected}.values())

    def propose(self, note: Note, where: ScopeName) -> Added:
        """Take a note of the model's. One that would reach other projects, or supersede the user's, always waits."""
        if not self.review and where == "project":
            outdated = [stored.note for stored in self.outdated_by(note, where)]
            if all(old.source.startswith("model") for old in outdated):
                return self.add(note, where, [old.text for old in outdated])
        scope = self.scope(where)
        with scope.files.index.locked():
            for stored in self._search(scope, note.text, COMPARED, by_meaning=False):
                if stored.note.text == note.text and not (stored.stale or note.replaces):
                    return Added(stored.note, "merged")
            scope.proposed.put(replace(note, files=note.files if where == "project" else {}))
        return Added(note, "proposed")

    def proposals(self) -> list[StoredNote]:
        return [self._locate(n, scope, scope.files) for scope in self.scopes.values() for n in scope.proposed.notes()]

    def approve(self, proposal: StoredNote, announced: Collection[str] = ()) -> Added:
        """Keep a proposal. It supersedes only the notes whose texts were `announced` to the user as ones it would."""
        added = self.add(proposal.note, proposal.scope.name, announced)
        self.reject(proposal)
        return added

    def reject(self, proposal: StoredNote) -> None:
        proposal.scope.proposed.remove(proposal.note.id)

    def notes(self) -> list[StoredNote]:
        return [self._locate(note, scope, provider) for scope, provider in self._places for note in provider.notes()]

    def find(self, name: str, where: ScopeName | None = None) -> list[StoredNote]:
        """Return the notes with that id, the narrowest scope's first. The same text has the same id in every scope."""
        found = []
        for scope, provider in self._places:
            note = provider.get(name) if where in (None, scope.name) else None
            if note:
                found.append(self._locate(note, scope, provider))
        return sorted(found, key=lambda stored: NARROWEST_FIRST.index(stored.scope.name))

    def search(self, query: str, limit: int) -> list[StoredNote]:
        """Return the best matches of all scopes, best first, however poor they are."""
        found = [
            stored
            for scope in self.scopes.values()
            for stored in self._search(scope, plain_text(query), limit, by_meaning=True)
        ]
        return sorted(found, key=lambda stored: -stored.score)[:limit]

    def confirm(self, stored: StoredNote) -> None:
        """Record that a note is true of its files as they are now."""
        stored.provider.put(replace(stored.note, date=datetime.date.today(), files=self._renewed(stored.note)))

    def used(self, stored: StoredNote) -> None:
        """Record that an episode or a lesson was recalled today, which keeps it from expiring."""
        if stored.note.kind in FROM_RUNS and (stored.note.used or stored.note.date) < datetime.date.today():
            stored.provider.put(replace(stored.note, used=datetime.date.today()))

    def record(self, notes: Iterable[Note]) -> None:
        """Keep a run's own notes. One that says what an earlier one said takes its place."""
        files = self.scopes["project"].files
        with files.index.locked():
            files.expire(datetime.date.today())
            for note in notes:
                files.put(note)

    def forget(self, name: str, where: ScopeName | None = None) -> list[Note]:
        """Erase one scope's note, whether active, proposed or superseded, and all that it superseded.

        Without `where`, that is the narrowest scope which has it. Return the erased notes.
        """
        if where:
            return self._erase(self.scope(where), name)
        active = [stored.scope for stored in self.find(name)]
        for scope in active or self.scopes.values():
            if erased := self._erase(scope, name):
                return erased
        return []

    def _erase(self, scope: Scope, name: str) -> list[Note]:
        with scope.files.index.locked():
            found = [(provider, provider.get(name)) for provider in scope.providers]
            notes = [note for _, note in found if note]
            names = {name, *(old for note in notes for old in note.replaces)}
            for store, wanted in ((scope.proposed, {name}), (scope.superseded, names)):
                for old in wanted & store.stamps().keys():
                    if inactive := store.get(old):
                        notes.append(inactive)
                    store.remove(old)
            for provider, note in found:
                if note:
                    provider.remove(name)
            if notes:
                scope.files.scrub()
        return notes

    def scope(self, where: ScopeName) -> Scope:
        if where not in self.scopes:
            raise UsageProblem("No agent is named.", "Name one with --agent or INHOUSE_AGENT, or use another scope.")
        return self.scopes[where]

    @property
    def _places(self) -> list[tuple[Scope, Provider]]:
        return [(scope, provider) for scope in self.scopes.values() for provider in scope.providers]

    def _search(self, scope: Scope, query: str, limit: int, *, by_meaning: bool) -> list[StoredNote]:
        found = []
        for provider in scope.providers:
            for match in provider.search(query, limit, by_meaning=by_meaning):
                stored = self._locate(match.note, scope, provider)
                found.append(replace(stored, score=match.score, excerpt=match.excerpt))
        return found

    def _near(self, scope: Scope, note: Note) -> list[StoredNote]:
        """Return the facts and preferences that `note` may repeat or correct."""
        return [
            stored
            for stored in self._search(scope, note.text, COMPARED, by_meaning=False)
            if stored.note.kind not in FROM_RUNS
        ]

    def _locate(self, note: Note, scope: Scope, provider: Provider) -> StoredNote:
        return StoredNote(note, scope, provider, staleness.changed(note, self.project))

    def _renewed(self, note: Note) -> dict[str, str]:
        """Return the current fingerprints of a note's files."""
        return {path: staleness.fingerprint(self.project / path) for path in note.files}


def _with_free_id(note: Note, scope: Scope) -> Note:
    """Return the note another id if its own belongs to a note that has since been rewritten by hand."""
    taken = scope.files.store.get(note.id)
    if taken and taken.text != note.text:
        return replace(note, id=id_for(f"{note.text}\n{taken.text}"))
    return note


def _replacing(note: Note, olds: Iterable[Note]) -> Note:
    """Record in the note that it replaces the old ones, and all that they replaced."""
    names = list(note.replaces)
    for old in olds:
        names += [old.id, *old.replaces]
    return replace(note, replaces=tuple(name for name in dict.fromkeys(names) if name != note.id))
