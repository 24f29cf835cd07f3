"""Whose notes they are: the user's, a project's or a named agent's. Each has a folder and an index of its own."""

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

    def home_of(self, note: Note) -> Provider:
        return self.server if self.server and note.kind not in FROM_RUNS else self.files
