"""Taking a session's checkpoints, and reading only what has changed."""

import functools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.agent.workspace.checkpoints.coverage import REBUILDABLE_BYTES, Coverage, cost_of, ignored_entries
from inhouse.agent.workspace.checkpoints.snapshot import (
    CHANGED,
    SIZE,
    Scanner,
    Snapshot,
    Stamp,
    content_of,
    is_file,
    is_granted,
    is_link,
    restamped,
)
from inhouse.agent.workspace.checkpoints.store import Draft, Store, shard_of
from inhouse.agent.workspace.disk import blob_id
from inhouse.agent.workspace.files import Workspace, granted_places
from inhouse.agent.workspace.git import repository

CLOCK_TICK = 2 * 10**9
"""The coarsest resolution of a file system's times, in nanoseconds."""
OVERHEAD = 200
LISTINGS = 2**15
"""How many bytes the store needs beside the contents, for each file and for each checkpoint."""


@dataclass(frozen=True)
class Caps:
    store_bytes: int
    file_bytes: int
    ignored_bytes: int


def as_listed(name: str) -> str:
    """Return a file's name as it appears in a command's output."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


class Checkpoints:
    """Every file is watched. One that the rules deny is never copied, unless the user has opened it to a call."""

    def __init__(self, workspace: Workspace, store: Store, session: str, caps: Caps) -> None:
        self.workspace = workspace
        self.store = store
        self.session = session
        self._caps = caps
        self.start = self.last = Snapshot()
        self.coverage = Coverage(self.start)
        self.uncovered: set[str] = set()
        """The workspace's files that have no copy and cannot be rebuilt, apart from those that the rules hide."""
        self.scanner = Scanner(workspace)
        self._room = 0
        self._shards: defaultdict[int, set[str]] = defaultdict(set)
        self._denied_targets: set[str] = set()
        self._is_suspect = functools.cache(self._has_suspect_name)

    def begin(self, sources: Collection[str]) -> None:
        """Take the first checkpoint. `sources` are the files that git does not ignore."""
        self.store.repair()
        self.store.prune(self._caps.store_bytes // 2)
        self._room = spare = self._free() // 2  # The other half is for the changes.
        with self.store.drafting() as draft:
            self._go_on_from(self.store.latest())
            policy = self.workspace.policy
            granted = granted_places(policy.sandbox.write, policy.home, *self.workspace.roots)
            roots = tuple(sorted({os.path.realpath(path) for path in (*granted, *self.workspace.added)}))
            stamps = self.scanner.stamps(roots)
            listed = [name for name in stamps if name in sources or (not name.isascii() and as_listed(name) in sources)]
            tracked = repository.tracked(self.workspace.root)
            tracked += (f"{folder}/{name}" for folder in self.workspace.added for name in repository.tracked(folder))
            ignored = ignored_entries(stamps, listed, tracked)
            self.last = replace(self.last, ignored=ignored, granted=roots)
            self.coverage = Coverage(replace(self.last, stamps=stamps))
            links = self._find_links(stamps)
            small = (name for name, stamp in stamps.items() if is_file(stamp) and stamp[SIZE] <= self._caps.file_bytes)
            open_files = (name for name in small if not self.is_denied(name))
            wanted = self.coverage.wanted_at_start(open_files, self._caps.ignored_bytes).union(links)
            now, names = self._survey(stamps, wanted.__contains__, draft.add, wanted ^ self.last.blobs.keys())
            self._commit(draft, now, names)
        self.start = self.last
        self._room = self._room + spare
        self._note_uncovered(stamps.keys() - self.start.blobs.keys())

    def elsewhere(self, workspace: Workspace) -> "Checkpoints":
        """Return the checkpoints of another folder in the same session."""
        return Checkpoints(workspace, self.store.elsewhere(workspace.root), self.session, self._caps)

    def reopen(self, start: str, last: str) -> None:
        self.store.repair()
        self.start = self.store.load(start)
        self._go_on_from(self.start if last == start else self.store.load(last))
        self.coverage = Coverage(self.start)
        self.coverage.add_folders(self.last.stamps, self.last.stamps)
        self._room = self._free()
        self._find_links(self.last.stamps)
        self._note_uncovered(self.last.stamps.keys() - self.last.blobs.keys())
        if missing := self.store.missing(self.last.blobs.values()):
            self._store_again(missing)

    def take(self, keep: Collection[str] = ()) -> list[str]:
        """Bring `last` up to date, and return the names that were written to or removed since.

        The files in `keep` get a copy, whatever their kind, if there is room.
        """
        before = self.last
        with self.store.drafting() as draft:
            now, names = self._update(draft.add, keep)
            if names:
                self._commit(draft, now, names)
            else:
                self.last = replace(now, id=before.id)
        self._note_uncovered(names)
        return names

    def look(self) -> Snapshot:
        """Return the present state of the files. Nothing is stored, so this works on a full disk."""
        room = self._room
        now, _ = self._update(lambda _: None, ())
        self._room = room
        return now

    def is_in_workspace(self, name: str) -> bool:
        """Return whether a name is of the workspace or an added folder, and not merely of a path that rules grant."""
        return not is_granted(name) or self.workspace.is_in_added(name)

    def is_denied(self, name: str) -> bool:
        """Return whether the rules keep the model from reading a file."""
        if name in self._denied_targets:
            return True
        return self.may_be_restricted(name) and self.workspace.restriction(name).decision != "allow"

    def may_be_restricted(self, name: str) -> bool:
        """Return quickly whether a rule could apply to a name."""
        folder, _, last = name.removesuffix("/").rpartition("/")
        return self._is_suspect(folder) or bool(self.workspace.policy.suspect_names.fullmatch(last))

    def _has_suspect_name(self, folder: str) -> bool:
        if folder:
            return self.may_be_restricted(folder)
        parts = (part for path in self.workspace.spellings("") for part in path.split("/"))
        return any(map(self.workspace.policy.suspect_names.fullmatch, parts))

    def _find_links(self, stamps: Mapping[str, Stamp]) -> list[str]:
        """Return the symbolic links, and note the files that a denied one leads to, which are denied with it."""
        links = [name for name, stamp in stamps.items() if is_link(stamp)]
        for name in filter(self.is_denied, links):
            self._denied_targets.add(self.workspace.name_of(Path(os.path.realpath(self.workspace.root / name))))
        return links

    def _free(self) -> int:
        """Return how many bytes the store has left for contents.

        A tenth is set aside for listings, which are always stored.
        """
        return self._caps.store_bytes * 9 // 10 - self.store.size()

    def _update(self, add: Callable[[bytes], None], keep: Collection[str]) -> tuple[Snapshot, list[str]]:
        last = self.last
        stamps = self.scanner.stamps(self.last.granted)
        changed = restamped(last.stamps, stamps)
        self.coverage.add_folders(changed, stamps)
        has_built_little = cost_of(filter(self.coverage.rebuildable, changed), stamps) <= REBUILDABLE_BYTES

        def is_wanted(name: str) -> bool:
            if name in keep or is_link(stamps[name]):
                return True
            if self.is_denied(name):
                return name in last.blobs and stamps[name] == last.stamps[name]
            if name in last.blobs or name in self.start.blobs:
                return True
            return name not in self.start.stamps and (has_built_little or not self.coverage.rebuildable(name))

        return self._survey(stamps, is_wanted, add, [name for name in keep if name not in last.blobs])

    def _survey(
        self,
        stamps: dict[str, Stamp],
        is_wanted: Callable[[str], bool],
        add: Callable[[bytes], None],
        also: Iterable[str],
    ) -> tuple[Snapshot, list[str]]:
        last = self.last
        horizon = time.time_ns() - CLOCK_TICK
        if not (suspects := {*restamped(last.stamps, stamps), *last.recent, *also}):
            return last, []

        def priority(name: str) -> tuple[bool, Stamp, str]:
            """Put sources and small files first, so that the cap costs as few of them as it can."""
            return bool(self.coverage.ignored_entry(name)), stamps.get(name, ())[SIZE : SIZE + 1], name

        blobs = dict(last.blobs)
        recent = set()
        changed = []
        for name in sorted(suspects, key=priority):
            stamp = stamps.get(name)
            old = blobs.pop(name, None)
            limit = self._caps.file_bytes if old else min(self._caps.file_bytes, self._room)
            data = content_of(self.workspace.root, name, stamp, limit) if stamp and is_wanted(name) else None
            if stamp and data is not None and ((blob := blob_id(data)) == old or len(data) + OVERHEAD <= self._room):
                blobs[name] = blob
                if blob != old:
                    add(data)
                    self._room -= len(data) + OVERHEAD
                if stamp[CHANGED] > horizon:
                    recent.add(name)
            if (stamp, blobs.get(name)) != (last.stamps.get(name), old):
                changed.append(name)
        return replace(last, stamps=stamps, blobs=blobs, recent=frozenset(recent), id=""), changed

    def _note_uncovered(self, names: Iterable[str]) -> None:
        for name in names:
            self.uncovered.discard(name)
            is_lacking = is_file(self.last.stamps.get(name)) and name not in self.last.blobs
            if (
                is_lacking
                and self.is_in_workspace(name)
                and not self.coverage.rebuildable(name)
                and not self.is_denied(name)
            ):
                self.uncovered.add(name)

    def _store_again(self, missing: Collection[str]) -> None:
        """Fill the gaps that damage has left from the files that still have those contents, and forget the rest."""
        blobs = dict(self.last.blobs)
        for name, blob in self.last.blobs.items():
            if blob in missing:
                data = content_of(self.workspace.root, name, self.last.stamps[name], self._caps.file_bytes)
                if data is None or self.store.add(data) != blob:
                    del blobs[name]
        self.last = replace(self.last, blobs=blobs)

    def _commit(self, draft: Draft, now: Snapshot, names: Iterable[str]) -> None:
        shards: dict[int, set[str]] = {}
        for name in names:
            if (shard := shard_of(name)) not in shards:
                shards[shard] = set(self._shards[shard])
            (shards[shard].add if name in now.stamps else shards[shard].discard)(name)
        checkpoint = draft.commit(self.session, self.last.id, now, {n: sorted(held) for n, held in shards.items()})
        self.last = replace(now, id=checkpoint)
        self._shards.update(shards)
        self._room -= LISTINGS
        self.store.set_latest(checkpoint)

    def _go_on_from(self, snapshot: Snapshot) -> None:
        self.last = snapshot
        for name in snapshot.stamps:
            self._shards[shard_of(name)].add(name)
