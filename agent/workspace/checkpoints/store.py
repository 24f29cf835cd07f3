"""The shadow store: one bare git repository of inhouse's own, for the checkpoints of every folder.

A checkpoint is a tree of up to 256 shards, each with a listing of files and their blobs. No name from a workspace is a
path in it, and git has no work tree, so no attribute, filter or nested repository can come into play.
"""

import contextlib
import copy
import json
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from inhouse.agent.workspace.checkpoints import integrity
from inhouse.agent.workspace.checkpoints.snapshot import Snapshot, Stamp
from inhouse.agent.workspace.disk import replace_file
from inhouse.agent.workspace.git.command import Git, as_variables, search_path
from inhouse.agent.workspace.locks import Locks, key_of
from inhouse.hardware.errors import Problem
from inhouse.hardware.scratch import remove

FORMAT = 1
LOOSE_OBJECTS = 5000
"""More than these are packed."""
HEADING = re.compile(rb"(?m)^(@@ [^@]* @@).*")
"""git adds the nearest function's line, cut to a length at which a secret could no longer be recognised."""
SETTINGS = {
    "core.compression": "1",
    "core.fsync": "committed",
    "core.fsyncMethod": "batch",
    "repack.writeBitmaps": "false",
}


def shard_of(name: str) -> int:
    return zlib.crc32(name.encode(errors="surrogateescape")) & 255


def has_session(store: Path, session: str) -> bool:
    return any((store / "refs/sessions" / session).glob("*"))


class Draft:
    """A checkpoint in the making, as input for git fast-import."""

    def __init__(self, git: Git, spool: IO[bytes]) -> None:
        self._git = git
        self._spool = spool

    def add(self, data: bytes) -> None:
        self._spool.writelines([b"blob\ndata %d\n" % len(data), data, b"\n"])

    def commit(self, session: str, base: str, snapshot: Snapshot, shards: Mapping[int, Sequence[str]]) -> str:
        """Store `snapshot`, which differs from the checkpoint `base` only in `shards`, and return its id."""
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
        head = {
            "format": FORMAT,
            "recent": sorted(snapshot.recent),
            "ignored": sorted(snapshot.ignored),
            "granted": snapshot.granted,
        }
        write(b"M 644 inline head\n" + _data(json.dumps(head).encode()) + b'ls ""\n\ndone\n')
        self._spool.seek(0)
        return self._git("fast-import", "--quiet", "--done", "--depth=0", given=self._spool).split()[2].decode()


def _data(data: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(data), data)


class Store:
    def __init__(self, folder: Path, locks: Locks, workspace: Path) -> None:
        self.folder = folder
        self._locks = locks
        self._latest = folder / "latest" / key_of(workspace)
        environment = {
            "PATH": search_path(workspace),
            "GIT_DIR": str(folder),
            "GIT_CONFIG_NOSYSTEM": "1",
            **as_variables(SETTINGS),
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
        """Yield a draft of a checkpoint, and keep the store from being pruned meanwhile."""
        with self._locks.held("store", shared=True) as lock, tempfile.TemporaryFile(dir=self.folder) as spool:
            yield Draft(replace(self._git, locks=(lock,)), spool)

    def has(self, session: str) -> bool:
        return has_session(self.folder, session)

    def drop(self, session: str) -> None:
        """Forget a session's checkpoints, steps and set-aside files. Its contents go at the next pruning."""
        self.forget_latest()
        with self._locks.held("store", shared=True):
            shutil.rmtree(self.folder / "refs/sessions" / session, ignore_errors=True)
        self._remove_files_of(session)

    def erase(self, sessions: Iterable[str]) -> None:
        """Drop sessions, and delete at once the contents that no other session has."""
        with self._locks.held("store") as lock:
            for session in sessions:
                self._discard(self.folder / "refs/sessions" / session)
            self._delete_unused(replace(self._git, locks=(lock,)))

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
        ignored = frozenset(head.get("ignored", ()))
        granted = tuple(head.get("granted", ()))
        return Snapshot(stamps, blobs, frozenset(head["recent"]), checkpoint, ignored, granted)

    def latest(self) -> Snapshot:
        """Return this workspace's last checkpoint of any session, which spares reading unchanged files again."""
        with contextlib.suppress(FileNotFoundError, ValueError, Problem):
            latest = self.load(self._latest.read_text())
            if not self.missing(latest.blobs.values()):
                return latest
        return Snapshot()

    def step_log(self, session: str) -> Path:
        """Return the file with a copy of the session's steps, from which a log that lost its end is completed."""
        return self.folder / "steps" / f"{session}.jsonl"

    def aside(self, session: str) -> Path:
        """Return the folder for the protected files that the session's commands made without permission."""
        return self.folder / "aside" / session

    def repair(self) -> None:
        """Remove damaged objects, saving what can be read of a pack. git never writes an object that it has again."""
        with self._locks.held("repair"), self._locks.held("store", shared=True):
            for file in integrity.damaged_files(self.folder / "objects", self.folder / "verified.json"):
                pack = file.with_suffix(".pack")
                if file.suffix and pack.exists():
                    with pack.open("rb") as remains:
                        for part in file.parent.glob(f"{file.stem}.*"):
                            part.unlink()
                        self._git.attempt("unpack-objects", "-qr", given=remains)
                file.unlink(missing_ok=True)

    def missing(self, blobs: Iterable[str]) -> Collection[str]:
        return {blob for blob, size in self._sizes(blobs) if size == "missing"}

    def at_most(self, blobs: Iterable[str], limit: int) -> Collection[str]:
        """Return those of `blobs` that are here, and have at most `limit` bytes."""
        return {blob for blob, size in self._sizes(blobs) if size != "missing" and int(size) <= limit}

    def _sizes(self, blobs: Iterable[str]) -> Iterator[list[str]]:
        wanted = "".join(f"{blob}\n" for blob in set(blobs)).encode()
        options = ("--buffer", "--batch-check=%(objectname) %(objectsize)")
        rows = self._git.text("cat-file", *options, given=wanted) if wanted else ""
        return (row.split() for row in rows.splitlines())

    def add(self, data: bytes) -> str:
        return self._git.text("hash-object", "-w", "--stdin", given=data)

    def set_latest(self, checkpoint: str) -> None:
        replace_file(self._latest, checkpoint.encode())

    def forget_latest(self) -> None:
        self._latest.unlink(missing_ok=True)

    def elsewhere(self, workspace: Path) -> "Store":
        """Return the same store for another workspace. It still starts no git that lies in the first one."""
        other = copy.copy(self)
        other._latest = self._latest.with_name(key_of(workspace))
        return other

    def contents(self, blobs: Iterable[str]) -> Iterator[bytes]:
        return self._git.contents(blobs)

    def merge(self, ours: str, base: str, theirs: str) -> str | None:
        """Return the blob with the changes of both, or None if these overlap, it is not text or one of them is lost."""
        if self.missing([ours, base, theirs]):
            return None
        with tempfile.TemporaryDirectory() as scratch:
            files = [f"{scratch}/{name}" for name in ("ours", "base", "theirs")]
            for file, data in zip(files, self.contents([ours, base, theirs]), strict=True):
                Path(file).write_bytes(data)
            merged = self._git.attempt("merge-file", "--stdout", *files)
        return None if merged.returncode else self.add(merged.stdout)

    def hunks(self, pairs: Sequence[tuple[bytes, bytes]], context: int) -> list[bytes]:
        """Return the hunks of a unified diff for each pair of an old and a new text."""
        with tempfile.TemporaryDirectory() as scratch:
            for side, texts in zip("ab", zip(*pairs, strict=True), strict=False):
                Path(scratch, side).mkdir()
                for number, text in enumerate(texts):
                    Path(scratch, side, str(number)).write_bytes(text)
            options = ("--no-index", "--no-renames", "--text", f"--unified={context}")
            output = self._git("diff", *options, f"{scratch}/a", f"{scratch}/b", fine=(0, 1)) if pairs else b""
        found = [b""] * len(pairs)
        for part in re.split(rb"(?m)^diff --git ", output)[1:]:
            header, _, rest = part.partition(b"\n")
            found[int(header.rpartition(b"/")[2].rstrip(b'"'))] = HEADING.sub(rb"\1", rest[rest.index(b"\n@@") + 1 :])
        return found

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
                self._delete_unused(git)
                idle = [refs for refs in idle if refs.exists()]
                if self.size() <= goal or not idle:
                    return
                for refs in idle[: max(1, len(idle) // 2)]:
                    self._discard(refs)

    def _delete_unused(self, git: Git) -> None:
        if git.attempt("repack", "-adnq", "--window=0").returncode:
            for refs in filter(self._is_damaged, list((self.folder / "refs/sessions").iterdir())):
                self._discard(refs)
            git("repack", "-adnq", "--window=0")
        git("prune")

    def _is_damaged(self, refs: Path) -> bool:
        tips = b"".join(b"%b\n" % (file.read_bytes().strip() or b"empty") for file in refs.glob("[!.]*"))
        return self._git.attempt("rev-list", "--objects", "--quiet", "--stdin", given=tips).returncode != 0

    def _discard(self, refs: Path) -> None:
        shutil.rmtree(self._latest.parent, ignore_errors=True)
        if refs.exists():  # In one move, so that a kill leaves no session with only some of its checkpoints.
            shutil.rmtree(refs.rename(tempfile.mkdtemp(dir=self.folder)))
        self._remove_files_of(refs.name)

    def _remove_files_of(self, session: str) -> None:
        remove(self.aside(session))
        self.step_log(session).unlink(missing_ok=True)

    def _counts(self) -> dict[str, int]:
        lines = self._git.text("count-objects", "-v").splitlines()
        return {name: int(count) for name, count in (line.split(": ") for line in lines)}
