"""The rules of memory, whichever provider keeps the notes: scopes, approval, merging, staleness and forgetting."""

import datetime
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from inhouse.agent.memory import similarity, staleness
from inhouse.agent.memory.note import FROM_RUNS, Kind, Note, id_for
from inhouse.agent.memory.providers.protocol import Match, Provider
from inhouse.agent.memory.scope import Scope, ScopeName
from inhouse.agent.secrets.masks import Masks
from inhouse.agent.text.lines import plain_text
from inhouse.hardware.errors import UsageProblem

MAX_CHARACTERS = 4000
COMPARED = 10
"""Notes that a new one may repeat or correct."""
NARROWEST_FIRST: tuple[ScopeName, ...] = ("project", "agent", "user")


@dataclass(frozen=True)
class StoredNote:
    """A note where it is kept."""

    note: Note
    scope: Scope
    provider: Provider
    stale: tuple[str, ...]
    """The files that have changed under it."""
    score: float = 0
    excerpt: str = ""


@dataclass(frozen=True)
class Added:
    note: Note
    how: Literal["new", "merged", "proposed"]
    superseded: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Memory:
    project: Path
    scopes: Mapping[ScopeName, Scope]
    review: bool = True

    def draft(self, text: str, kind: Kind, source: str, files: Iterable[Path] = (), replaces: str = "") -> Note:
        if not (text := Masks().masked(plain_text(text))):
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
            same = [held for held in self._near(scope, note) if similarity.repeats(note.text, held.note.text)]
            outdated = self.outdated_by(note, where)
            if may_supersede is not None:
                spared = {held.note.id for held in outdated if held.note.text not in may_supersede}
                outdated = [held for held in outdated if held.note.id not in spared]
                note = replace(note, replaces=tuple(name for name in note.replaces if name not in spared))
            is_named = any(held.note.id in note.replaces for held in outdated)
            home, files = scope.home_of(note), {p: m for held in same for p, m in self._renewed(held.note).items()}
            note = replace(note, files={**files, **note.files})
            if same and not is_named:
                home, note = same[0].provider, replace(same[0].note, date=note.date, files=note.files)
            elif (taken := scope.files.store.get(note.id)) and taken.text != note.text:  # Rewritten by hand since.
                note = replace(note, id=id_for(f"{note.text}\n{taken.text}"))
            repeated = same if may_supersede is None else []
            olds = {held.note.id: held for held in repeated + outdated if held.note.id != note.id}
            earlier = [name for held in olds.values() for name in (held.note.id, *held.note.replaces)]
            note = replace(note, replaces=tuple(n for n in dict.fromkeys([*note.replaces, *earlier]) if n != note.id))
            home.put(note)
            for held in olds.values():
                scope.superseded.put(held.note)
                held.provider.remove(held.note.id)
            if olds:
                scope.files.sync()
        return Added(note, "merged" if same else "new", tuple(held.note for held in olds.values()))

    def outdated_by(self, note: Note, where: ScopeName) -> list[StoredNote]:
        """Give the notes that `note` would supersede: those that it names, and those that it corrects."""
        scope = self.scope(where)
        named = [held for name in note.replaces for held in self.find(name, where)]
        corrected = [held for held in self._near(scope, note) if similarity.corrects(note.text, held.note.text)]
        return list({held.note.id: held for held in named + corrected}.values())

    def propose(self, note: Note, where: ScopeName) -> Added:
        """Take a note of the model's. One that would reach other projects, or supersede the user's, always waits."""
        if not self.review and where == "project":
            outdated = [held.note for held in self.outdated_by(note, where)]
            if all(old.source.startswith("model") for old in outdated):
                return self.add(note, where, [old.text for old in outdated])
        scope = self.scope(where)
        with scope.files.index.locked():
            for held in self._search(scope, note.text, COMPARED, False):
                if held.note.text == note.text and not (held.stale or note.replaces):
                    return Added(held.note, "merged")
            scope.proposed.put(replace(note, files=note.files if where == "project" else {}))
        return Added(note, "proposed")

    def proposals(self) -> list[StoredNote]:
        return [self._held(n, scope, scope.files) for scope in self.scopes.values() for n in scope.proposed.notes()]

    def approve(self, proposal: StoredNote, announced: Collection[str] = ()) -> Added:
        """Keep a proposal. It supersedes only the notes whose texts were `announced` to the user as ones it would."""
        added = self.add(proposal.note, proposal.scope.name, announced)
        self.reject(proposal)
        return added

    def reject(self, proposal: StoredNote) -> None:
        proposal.scope.proposed.remove(proposal.note.id)

    def notes(self) -> list[StoredNote]:
        return [self._held(note, scope, provider) for scope, provider in self._places for note in provider.notes()]

    def find(self, name: str, where: ScopeName | None = None) -> list[StoredNote]:
        """Give the notes with that id, the narrowest scope's first. The same text has the same id in every scope."""
        places = [(scope, provider) for scope, provider in self._places if where in (None, scope.name)]
        found = [self._held(note, scope, provider) for scope, provider in places if (note := provider.get(name))]
        return sorted(found, key=lambda held: NARROWEST_FIRST.index(held.scope.name))

    def search(self, query: str, limit: int) -> list[StoredNote]:
        """Best first, however poor."""
        found = [held for scope in self.scopes.values() for held in self._search(scope, plain_text(query), limit, True)]
        return sorted(found, key=lambda held: -held.score)[:limit]

    def confirm(self, held: StoredNote) -> None:
        """It is true of the files as they are now."""
        held.provider.put(replace(held.note, date=datetime.date.today(), files=self._renewed(held.note)))

    def used(self, held: StoredNote) -> None:
        if held.note.kind in FROM_RUNS and (held.note.used or held.note.date) < datetime.date.today():
            held.provider.put(replace(held.note, used=datetime.date.today()))

    def record(self, notes: Iterable[Note]) -> None:
        """A run's own notes. One that says what an earlier one said takes its place."""
        files = self.scopes["project"].files
        with files.index.locked():
            files.expire(datetime.date.today())
            for note in notes:
                files.put(note)

    def forget(self, name: str, where: ScopeName | None = None) -> list[Note]:
        """Erase one scope's note, whether active, proposed or superseded, and all that it superseded.

        Without `where`, that is the narrowest scope which has it. Gives what has gone.
        """
        if where:
            return self._erase(self.scope(where), name)
        active = [held.scope for held in self.find(name)]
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
                    notes += filter(None, [store.get(old)])
                    store.remove(old)
            for provider in (provider for provider, note in found if note):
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

    def _search(self, scope: Scope, query: str, limit: int, by_meaning: bool) -> list[StoredNote]:
        def held(match: Match, provider: Provider) -> StoredNote:
            return replace(self._held(match.note, scope, provider), score=match.score, excerpt=match.excerpt)

        return [held(match, p) for p in scope.providers for match in p.search(query, limit, by_meaning=by_meaning)]

    def _near(self, scope: Scope, note: Note) -> list[StoredNote]:
        """Give the facts and preferences that `note` may repeat or correct."""
        return [held for held in self._search(scope, note.text, COMPARED, False) if held.note.kind not in FROM_RUNS]

    def _held(self, note: Note, scope: Scope, provider: Provider) -> StoredNote:
        return StoredNote(note, scope, provider, staleness.changed(note, self.project))

    def _renewed(self, note: Note) -> dict[str, str]:
        return {path: staleness.fingerprint(self.project / path) for path in note.files}
