"""Putting memory together for a project, from the settings."""

import contextlib
import math
from collections.abc import Collection, Iterator
from pathlib import Path

from inhouse.agent.memory.memory import Memory
from inhouse.agent.memory.providers.file_provider import FileProvider
from inhouse.agent.memory.providers.mcp_provider import McpProvider
from inhouse.agent.memory.providers.mcp_server import MemoryServer
from inhouse.agent.memory.providers.note_store import EPISODES, PROPOSED, NoteStore
from inhouse.agent.memory.scope import Scope, ScopeName
from inhouse.agent.memory.sharing import move_notes
from inhouse.agent.retrieval.passage import Embedder
from inhouse.agent.workspace.locks import Locks
from inhouse.hardware.scratch import remove
from inhouse.runtime.config import repositories
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings


@contextlib.contextmanager
def opened(
    paths: Paths, settings: Settings, project: Path, embedder: Embedder | None, embed_seconds: float = math.inf
) -> Iterator[Memory]:
    indexes = paths.cache / "memory"
    for folder in (paths.memory, indexes):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    own = _project_folder(paths, project)
    keys: dict[ScopeName, str] = {"project": str(own.relative_to(paths.memory)), "user": "user"}
    if settings.agent:
        keys["agent"] = f"agents/{settings.agent}"
    with contextlib.ExitStack() as stack:
        server = None
        if settings.memory_server:
            server = MemoryServer(settings.memory_server, indexes / "server.lock", stack)
        scopes = {
            name: Scope(
                name,
                FileProvider(paths.memory / key, _index_of(paths, paths.memory / key), embedder, embed_seconds),
                McpProvider(server, key, embedder) if server else None,
            )
            for name, key in keys.items()
        }
        yield Memory(project, scopes, settings.memory_review)


def _project_folder(paths: Paths, project: Path) -> Path:
    """Return the folder of the project's notes, once it has followed any move of the repository."""
    with Locks(paths.locks).held("memory"):
        own = repositories.claim_memory(paths, project)
        if shared := repositories.shared_memory(paths, project):
            shared.mkdir(exist_ok=True)  # The sandbox hides only a folder that exists.
            if own.resolve() != shared.resolve():
                own.unlink()
                own.symlink_to(shared)
        separate = repositories.memory_by_path(paths, project)
        if (project / ".git").is_file() and separate != own and separate.exists():
            move_notes(separate, own)  # Release 0.1.0 kept each worktree's notes apart.
            remove(_index_of(paths, separate))
    return own


def forget_runs(paths: Paths, sessions: Collection[str]) -> None:
    """Erase the episodes and lessons of some sessions, and their proposals that were never approved."""
    sources = {source for session in sessions for source in (f"run {session}", f"model in run {session}")}
    scopes = (paths.memory / "user", *paths.memory.glob("projects/*/"), *paths.memory.glob("agents/*/"))
    for folder in filter(Path.exists, scopes):
        files = FileProvider(folder, _index_of(paths, folder), None)
        with files.index.locked():
            stores = (NoteStore(folder / EPISODES), NoteStore(folder / PROPOSED))
            found = [(store, note) for store in stores for note in store.notes() if note.source in sources]
            for store, note in found:
                store.remove(note.id)
            if found:
                files.scrub()


def delete(paths: Paths, project: Path) -> None:
    """Delete a project's notes and their index. Of a folder that is shared with others, only the link goes."""
    with Locks(paths.locks).held("memory"):
        for own in repositories.memories_in(paths, project):
            if own.is_symlink():
                own.unlink()
            remove(own)
            remove(_index_of(paths, own))
        repositories.forget(paths, project)


def _index_of(paths: Paths, notes: Path) -> Path:
    return paths.cache / "memory" / notes.relative_to(paths.memory)
