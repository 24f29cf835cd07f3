"""Taking a session's checkpoints: which contents are kept, and reading only what has changed."""

import stat
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from inhouse.agent.undo.snapshot import CHANGED, MODE, SIZE, Scanner, Snapshot, Stamp, content_of, restamped
from inhouse.agent.undo.store import Draft, Store, blob_id, shard_of
from inhouse.agent.workspace import Workspace

CLOCK_TICK = 2 * 10**9
"""Nanoseconds. The coarsest among file systems."""
OVERHEAD, LISTINGS = 200, 2**15
"""Bytes that the store needs beside contents: for a file, and for a checkpoint."""


@dataclass(frozen=True)
class Caps:
    store_bytes: int
    file_bytes: int


def as_listed(name: str) -> str:
    """As a command's output gives it."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


class Checkpoints:
    """What has no copy at the start, being ignored, too large or beyond the cap, never gets one in that session."""

    def __init__(self, workspace: Workspace, store: Store, session: str, caps: Caps) -> None:
        self.workspace, self.store, self._session, self._caps = workspace, store, session, caps
        self.start = self.last = Snapshot()
        self.left_out: list[str] = []
        """Files that git does not ignore, but that had no copy at the start."""
        self._room, self._scanner = 0, Scanner(workspace)
        self._shards: defaultdict[int, set[str]] = defaultdict(set)

    def begin(self, sources: Collection[str]) -> None:
        """Take the first. `sources` are the files that git does not ignore."""
        self.store.prune(self._caps.store_bytes // 2)
        self._room = spare = self._free() // 2  # The other half is for the changes.
        with self.store.drafting() as draft:
            self._go_on_from(self.store.latest())
            stamps = self._scanner.stamps(())

            def is_wanted(name: str) -> bool:
                return name in sources or stat.S_ISLNK(stamps[name][MODE]) or as_listed(name) in sources

            kept = self.last.blobs
            lacking = [name for name in stamps if name not in kept and is_wanted(name)]
            unwanted = [name for name in kept if name not in sources and name in stamps and not is_wanted(name)]
            now, names = self._survey(stamps, is_wanted, draft.add, lacking + unwanted)
            self._commit(draft, now, names)
        self.start, self._room = self.last, self._room + spare
        self.left_out = sorted(n for n in {*lacking, *names} if n in stamps and n not in now.blobs and is_wanted(n))

    def elsewhere(self, workspace: Workspace) -> "Checkpoints":
        """For another folder of the same session."""
        return Checkpoints(workspace, self.store.elsewhere(workspace.root), self._session, self._caps)

    def reopen(self, start: str, last: str) -> None:
        self.start = self.store.load(start)
        self._go_on_from(self.start if last == start else self.store.load(last))
        self._room = self._free()

    def take(self) -> list[str]:
        """Bring `last` up to date, and give the names that were written to or removed since."""
        before = self.last
        with self.store.drafting() as draft:
            now, names = self._survey(self._scanner.stamps(before.stamps), self._is_wanted, draft.add)
            if names:
                self._commit(draft, now, names)
            else:
                self.last = replace(now, id=before.id)
        return names

    def look(self) -> Snapshot:
        """As `take`, but nothing is stored, so it works on a full disk."""
        room = self._room
        now, _ = self._survey(self._scanner.stamps(self.last.stamps), self._is_wanted, lambda _: None)
        self._room = room
        return now

    def _free(self) -> int:
        """A tenth is set aside for listings, which are always stored."""
        return self._caps.store_bytes * 9 // 10 - self.store.size()

    def _is_wanted(self, name: str) -> bool:
        return name in self.start.blobs or name not in self.start.stamps

    def _survey(
        self,
        stamps: dict[str, Stamp],
        is_wanted: Callable[[str], bool],
        keep: Callable[[bytes], None],
        also: Iterable[str] = (),
    ) -> tuple[Snapshot, list[str]]:
        last, horizon = self.last, time.time_ns() - CLOCK_TICK
        if not (suspects := {*restamped(last.stamps, stamps), *last.recent, *also}):
            return last, []
        blobs, recent, changed = dict(last.blobs), set(), []
        # Small files come first, so that the cap costs as few as it can.
        for name in sorted(suspects, key=lambda name: (stamps.get(name, ())[SIZE : SIZE + 1], name)):
            stamp, old = stamps.get(name), blobs.pop(name, None)
            limit = self._caps.file_bytes if old else min(self._caps.file_bytes, self._room)
            data = content_of(self.workspace.root, name, stamp, limit) if stamp and is_wanted(name) else None
            if stamp and data is not None and ((blob := blob_id(data)) == old or len(data) + OVERHEAD <= self._room):
                blobs[name] = blob
                if blob != old:
                    keep(data)
                    self._room -= len(data) + OVERHEAD
                if stamp[CHANGED] > horizon:
                    recent.add(name)
            if (stamp, blobs.get(name)) != (last.stamps.get(name), old):
                changed.append(name)
        return Snapshot(stamps, blobs, frozenset(recent)), changed

    def _commit(self, draft: Draft, now: Snapshot, names: Iterable[str]) -> None:
        shards: dict[int, set[str]] = {}
        for name in names:
            if (shard := shard_of(name)) not in shards:
                shards[shard] = set(self._shards[shard])
            (shards[shard].add if name in now.stamps else shards[shard].discard)(name)
        checkpoint = draft.commit(self._session, self.last.id, now, {n: sorted(held) for n, held in shards.items()})
        self.last = replace(now, id=checkpoint)
        self._shards.update(shards)
        self._room -= LISTINGS
        self.store.set_latest(checkpoint)

    def _go_on_from(self, snapshot: Snapshot) -> None:
        self.last = snapshot
        for name in snapshot.stamps:
            self._shards[shard_of(name)].add(name)
