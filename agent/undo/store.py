"""The shadow store: one bare git repository of inhouse's own, for the checkpoints of every folder.

A checkpoint is a tree of up to 256 shards, each with a listing of files and their blobs. No name from a workspace is a
path in it, and git has no work tree, so no attribute, filter or nested repository can come into play.
"""

import contextlib
import copy
import hashlib
import json
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from inhouse.agent.disk import replace_file
from inhouse.agent.locks import Locks, key_of
from inhouse.agent.undo.git import Git, as_variables, search_path
from inhouse.agent.undo.snapshot import Snapshot, Stamp
from inhouse.hardware.errors import Problem

FORMAT = 1
LOOSE_OBJECTS = 5000
"""More than these are packed."""


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


def shard_of(name: str) -> int:
    return zlib.crc32(name.encode(errors="surrogateescape")) & 255


class Draft:
    """A checkpoint in the making, as input for git fast-import."""

    def __init__(self, git: Git, spool: IO[bytes]) -> None:
        self._git, self._spool = git, spool

    def add(self, data: bytes) -> None:
        self._spool.writelines([b"blob\n", _data(data)])

    def commit(self, session: str, base: str, snapshot: Snapshot, shards: Mapping[int, Sequence[str]]) -> str:
        """Store `snapshot`, which differs from the checkpoint `base` only in `shards`, and give its id."""
        write = self._spool.write
        # Each has a ref of its own and no parent, so any session can be dropped without the others.
        write(f"commit refs/sessions/{session}/{time.time_ns()}\ncommitter inhouse <> 0 +0000\ndata 0\n".encode())
        if base:
            write(f'M 040000 {base} ""\n'.encode())
        for shard, names in shards.items():
            kept = {name: snapshot.blobs[name] for name in names if name in snapshot.blobs}
            listing = {"names": names, "stamps": [snapshot.stamps[name] for name in names], "blobs": kept}
            blobs = "".join(f"M 644 {blob} {shard}/{blob}\n" for blob in kept.values())
            write(f"D {shard}\n{blobs}M 644 inline {shard}/listing\n".encode() + _data(json.dumps(listing).encode()))
        head = {"format": FORMAT, "recent": sorted(snapshot.recent)}
        write(b"M 644 inline head\n" + _data(json.dumps(head).encode()) + b'ls ""\n\ndone\n')
        self._spool.seek(0)
        return self._git("fast-import", "--quiet", "--done", "--depth=0", given=self._spool).split()[2].decode()


def _data(data: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(data), data)


class Store:
    def __init__(self, folder: Path, locks: Locks, workspace: Path) -> None:
        self.folder, self._locks, self._latest = folder, locks, folder / "latest" / key_of(workspace)
        environment = {
            "PATH": search_path(workspace),
            "GIT_DIR": str(folder),
            "GIT_CONFIG_NOSYSTEM": "1",
            **as_variables({"core.compression": "1", "repack.writeBitmaps": "false"}),
        }
        remedy = f"Free some disk space if it is short. If the checkpoints are damaged, delete {folder}."
        self._git = Git(folder, environment, remedy)
        # The least that git takes for a repository. git init would add hooks, and leave a lock if it were killed.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for part in ("objects", "refs/sessions"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        if not (folder / "HEAD").exists():
            replace_file(folder / "HEAD", b"ref: refs/heads/none\n")

    @contextlib.contextmanager
    def drafting(self) -> Iterator[Draft]:
        """Nothing is pruned meanwhile."""
        with self._locks.held("store", shared=True) as lock, tempfile.TemporaryFile(dir=self.folder) as spool:
            yield Draft(replace(self._git, locks=(lock,)), spool)

    def has(self, session: str) -> bool:
        return any((self.folder / "refs/sessions" / session).glob("*"))

    def drop(self, session: str) -> None:
        """Its contents go at the next pruning."""
        self.forget_latest()
        with self._locks.held("store", shared=True):
            shutil.rmtree(self.folder / "refs/sessions" / session, ignore_errors=True)

    def load(self, checkpoint: str) -> Snapshot:
        parts = self._git.text("ls-tree", "--name-only", checkpoint).split()
        wanted = [f"{checkpoint}:head", *(f"{checkpoint}:{part}/listing" for part in parts if part != "head")]
        pieces = map(json.loads, self._git.contents(wanted))
        if (head := next(pieces))["format"] != FORMAT:
            raise Problem(f"{self.folder} has a format that this inhouse does not know.", "Upgrade inhouse.")
        stamps: dict[str, Stamp] = {}
        blobs: dict[str, str] = {}
        for listing in pieces:
            stamps.update(zip(listing["names"], map(tuple, listing["stamps"]), strict=True))
            blobs.update(listing["blobs"])
        return Snapshot(stamps, blobs, frozenset(head["recent"]), checkpoint)

    def latest(self) -> Snapshot:
        """Of this workspace, from any session. It spares reading the files that are as they were then."""
        with contextlib.suppress(FileNotFoundError, ValueError, Problem):
            return self.load(self._latest.read_text())
        return Snapshot()

    def set_latest(self, checkpoint: str) -> None:
        replace_file(self._latest, checkpoint.encode())

    def forget_latest(self) -> None:
        self._latest.unlink(missing_ok=True)

    def elsewhere(self, workspace: Path) -> "Store":
        """It starts no git of the first workspace's either."""
        other = copy.copy(self)
        other._latest = self._latest.with_name(key_of(workspace))
        return other

    def contents(self, blobs: Iterable[str]) -> Iterator[bytes]:
        return self._git.contents(blobs)

    def merge(self, ours: str, base: str, theirs: str) -> str | None:
        """The blob with the changes of both, or None if these overlap or it is not text."""
        with tempfile.TemporaryDirectory() as scratch:
            files = [f"{scratch}/{name}" for name in ("ours", "base", "theirs")]
            for file, data in zip(files, self.contents([ours, base, theirs]), strict=True):
                Path(file).write_bytes(data)
            merged = self._git.attempt("merge-file", "--stdout", *files)
        return None if merged.returncode else self._git.text("hash-object", "-w", "--stdin", given=merged.stdout)

    def size(self) -> int:
        counts = self._counts()
        return 1024 * (counts["size"] + counts["size-pack"] + counts["size-garbage"])

    def prune(self, goal: int) -> None:
        """Drop the oldest sessions, but none that is in use, until at most `goal` bytes are left."""
        if self.size() <= goal and self._counts()["count"] <= LOOSE_OBJECTS:
            return
        with self._locks.held("store") as lock:
            git = replace(self._git, locks=(lock,))
            sessions = sorted((self.folder / "refs/sessions").iterdir(), key=lambda refs: refs.stat().st_mtime_ns)
            idle = [refs for refs in sessions if not self._locks.is_held(refs.name)]
            while True:
                git("repack", "-adnq", "--window=0")
                git("prune")
                if self.size() <= goal or not idle:
                    return
                shutil.rmtree(self._latest.parent, ignore_errors=True)
                for _ in range(max(1, len(idle) // 2)):
                    refs = idle.pop(0)
                    # In one move, so that a kill leaves no session with only some of its checkpoints.
                    shutil.rmtree(refs.rename(tempfile.mkdtemp(dir=self.folder)))

    def _counts(self) -> dict[str, int]:
        lines = self._git.text("count-objects", "-v").splitlines()
        return {name: int(count) for name, count in (line.split(": ") for line in lines)}
