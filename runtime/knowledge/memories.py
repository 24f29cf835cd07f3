"""Putting memory together for a project, from the settings."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

from inhouse.agent.memory.memory import Memory
from inhouse.agent.memory.providers.file_provider import FileProvider
from inhouse.agent.memory.providers.mcp_provider import McpProvider
from inhouse.agent.memory.providers.mcp_server import MemoryServer
from inhouse.agent.memory.scope import Scope, ScopeName
from inhouse.agent.retrieval.passage import Embedder
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings


@contextlib.contextmanager
def opened(
    paths: Paths, settings: Settings, project: Path, embedder: Embedder | None, embed_seconds: float = math.inf
) -> Iterator[Memory]:
    indexes = paths.cache / "memory"
    own = paths.memory_of(project)
    if own.is_symlink():  # It is shared. The sandbox hides only a folder that exists.
        own.resolve().mkdir(exist_ok=True)
    for folder in (paths.memory, indexes):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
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
                FileProvider(paths.memory / key, indexes / key, embedder, embed_seconds),
                McpProvider(server, key, embedder) if server else None,
            )
            for name, key in keys.items()
        }
        yield Memory(project, scopes, settings.memory_review)
