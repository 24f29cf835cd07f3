"""The scopes of notes: the user's, a project's and a named agent's. Each has its own folder and index."""

from dataclasses import dataclass
from typing import Literal

from inhouse.agent.memory.note import FROM_RUNS, Note
from inhouse.agent.memory.providers.file_provider import FileProvider
from inhouse.agent.memory.providers.note_store import PROPOSED, SUPERSEDED, NoteStore
from inhouse.agent.memory.providers.protocol import Provider

ScopeName = Literal["project", "user", "agent"]


@dataclass(frozen=True)
class Scope:
    name: ScopeName
    files: FileProvider
    server: Provider | None = None

    @property
    def providers(self) -> tuple[Provider, ...]:
        return (self.files, self.server) if self.server else (self.files,)

    @property
    def proposed(self) -> NoteStore:
        return NoteStore(self.files.store.folder / PROPOSED)

    @property
    def superseded(self) -> NoteStore:
        return NoteStore(self.files.store.folder / SUPERSEDED)

    def provider_for(self, note: Note) -> Provider:
        """Return the provider that is to keep a note. Episodes and lessons always stay in files."""
        return self.server if self.server and note.kind not in FROM_RUNS else self.files
