"""Opening Chroma. Its embedded client is for one process, and caches a folder's state for as long as it is open.

So only the holder of the index's lock uses it, and it is opened again unless its files are as that process left them.
"""

import contextlib
import sqlite3
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from inhouse.agent.retrieval.passage import ChromaRequest
from inhouse.hardware.errors import Problem

if TYPE_CHECKING:
    from chromadb import Collection
    from chromadb.api.collection_configuration import CreateHNSWConfiguration

GRAPH: "CreateHNSWConfiguration" = {
    "space": "cosine",
    # At the defaults, a search among many look-alikes can miss the one passage that is unlike them.
    "max_neighbors": 32,
    "ef_construction": 200,
    "ef_search": 500,
    "sync_threshold": 16,  # Each opening replays the changes since the graph was last saved.
}


class Damaged(Exception):
    """Chroma failed, which an empty folder may cure."""


def fingerprint(folder: Path) -> str:
    """Return a text that changes whenever one of Chroma's files does."""
    try:
        return str(sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.rglob("*.*")))
    except FileNotFoundError:
        return "being deleted"


def nearest(folder: Path, request: ChromaRequest) -> list[str]:
    """Open the collection in `folder` for one request."""
    with open_collection(folder) as collection:
        return apply_request(collection, request)


def apply_request(collection: "Collection", request: ChromaRequest) -> list[str]:
    """Make the request's changes, and return the digests of the passages that are nearest to its queries."""
    if request.gone:
        collection.delete(request.gone)
    if request.added:
        vectors: list[Sequence[float]] = [array("f", vector).tolist() for vector in request.added.values()]
        collection.upsert(list(request.added), vectors)
    if not request.queries:
        return []
    found = collection.query(request.queries, n_results=request.count, include=[])["ids"]
    return [digest for digests in found for digest in digests]


@contextlib.contextmanager
def open_collection(folder: Path) -> Iterator["Collection"]:
    """Open the collection of passages in `folder`. Any failure of Chroma's is raised as Damaged."""
    if sqlite3.sqlite_version_info < (3, 35):
        raise Problem(
            f"Chroma needs SQLite 3.35, but this Python has {sqlite3.sqlite_version}.",
            "Install inhouse with a Python that brings its own, such as the one from: uv python install 3.12",
        )
    import chromadb

    settings = chromadb.config.Settings(_env_file=None, anonymized_telemetry=False)  # type: ignore[call-arg]
    try:
        with chromadb.PersistentClient(folder, settings) as client:  # type: ignore[attr-defined]
            yield client.get_or_create_collection("passages", configuration={"hnsw": GRAPH}, embedding_function=None)
    except BaseException as error:  # A panic in Chroma's Rust code is no Exception.
        # A client that failed to start stays in Chroma's cache, and would be handed out again.
        chromadb.api.client.SharedSystemClient.clear_system_cache()  # type: ignore[attr-defined]
        if isinstance(error, KeyboardInterrupt):
            raise
        raise Damaged(str(error)) from error
