"""Episodes of earlier runs, in a Chroma index that belongs to one project."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from inhouse.agent.events import Finished, RunStarted
from inhouse.hardware.errors import Problem

if TYPE_CHECKING:
    from chromadb import Collection

FORMAT = 1
RECALLED, FARTHEST = 2, 0.5
"""How many episodes at most, and their greatest cosine distance from the task."""
LOCK_SECONDS = 30
Embed = Callable[[str], Sequence[float]]


def episode(start: RunStarted, end: Finished) -> str:
    """Without the answer, which a model would repeat although the files have changed since."""

    def short(text: str) -> str:
        line = " ".join(text.encode(errors="replace").decode().split())
        return line if len(line) <= 200 else f"{line[:197]}..."

    parts = [
        f'{start.time[:10]}: "{short(start.task)}" was {"done" if end.outcome == "done" else "not done"}',
        {"passed": "the check passed", "failed": "the check failed"}.get(end.check, "unchecked"),
        f"changed {short(', '.join(change.path for change in end.changes))}" if end.changes else "nothing changed",
    ]
    return "; ".join(parts)


@dataclass(frozen=True)
class Memory:
    root: Path
    project: Path
    embed: Embed

    @property
    def folder(self) -> Path:
        return self.root / hashlib.sha256(os.fsencode(self.project)).hexdigest()[:16]

    def recall(self, task: str) -> tuple[str, ...]:
        if not self.folder.exists():
            return ()
        with self._episodes() as episodes:
            found = episodes.query(self._vectors(task), n_results=RECALLED)
        assert found["documents"] and found["distances"]
        pairs = zip(found["documents"][0], found["distances"][0], strict=True)
        return tuple(dict.fromkeys(text for text, distance in pairs if distance <= FARTHEST))

    def remember(self, start: RunStarted, end: Finished) -> None:
        with self._episodes() as episodes:
            episodes.add([start.session], self._vectors(start.task), documents=[episode(start, end)])

    def _vectors(self, task: str) -> list[Sequence[float]]:
        return [self.embed(task.encode(errors="replace").decode())]

    @contextlib.contextmanager
    def _episodes(self) -> Iterator["Collection"]:
        """Chroma's embedded client is not safe across processes, so it is open only briefly, under a lock."""
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.folder.with_suffix(".lock"), timeout=LOCK_SECONDS):
                import chromadb

                settings = chromadb.config.Settings(_env_file=None, anonymized_telemetry=False)  # type: ignore[call-arg]
                with chromadb.PersistentClient(self.folder, settings) as client:  # type: ignore[attr-defined]
                    yield client.get_or_create_collection(
                        "episodes",
                        configuration={"hnsw": {"space": "cosine"}},
                        metadata={"format": FORMAT},
                        embedding_function=None,
                    )
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in Chroma's Rust code is no Exception.
            raise Problem(
                f"Memory cannot be used: {str(error)[:400]}",
                f"If the index is damaged, delete {self.folder}. To go without, set INHOUSE_MEMORY=false.",
            ) from error
