"""Deciding what taking edits back means for the files as they are now. Nothing here touches a file."""

import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from inhouse.agent.events import Edit, GitChange, Version
from inhouse.agent.workspace.checkpoints.coverage import Coverage, Rebuildable
from inhouse.agent.workspace.checkpoints.snapshot import CHANGED, SIZE, Snapshot, folders_of

Merge = Callable[[str, str, str], str | None]
"""Merges three blobs (ours, the base and theirs), and returns None if their changes overlap."""


class Conflict(Exception):
    pass


@dataclass(frozen=True)
class UndoPlan:
    targets: Mapping[str, Version | None]
    """What to put in each place, or None for nothing."""
    conflicts: tuple[str, ...]
    """The files that someone else has changed since, in a way that cannot be kept."""
    lost: tuple[str, ...]
    """The files whose earlier version has no copy."""
    spared: tuple[str, ...]
    """The files whose present version may be the only copy of something."""
    stale: tuple[Rebuildable, ...] = ()
    """The folders that cannot be put back whole."""
    moves: Mapping[str, str] = field(default_factory=dict)
    """The targets that have no copy but were only moved, each with its present name."""
    git: tuple[GitChange, ...] = ()
    """The changes that take repositories back."""
    git_conflicts: tuple[str, ...] = ()
    """What someone else has changed since in a repository, which is therefore left as it is."""


def chains(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    """Return each name's edits in order, joined where nobody came between them, but for those that cancel out."""
    found: defaultdict[str, list[Edit]] = defaultdict(list)
    for edit in edits:
        chain = found[edit.path]
        before = chain.pop().before if chain and chain[-1].after == edit.before else edit.before
        # A file that has no copy and is moved back keeps its size and inode, but not its time.
        is_back = (
            not edit.before and before and edit.after and before.stamp and before.stamp[:2] == edit.after.stamp[:2]
        )
        if before != edit.after and not is_back:
            chain.append(replace(edit, before=before))
    return {name: chain for name, chain in sorted(found.items()) if chain}


def rewound(version: Version | None, chain: Sequence[Edit], merge: Merge) -> Version | None:
    """Return `version` without the edits in `chain`, but with everyone else's."""
    for edit in reversed(chain):
        before = edit.before
        after = edit.after
        gone_with_no_copy = not version and after and not after.is_kept
        if version in (before, after) or edit.path.endswith("/") or gone_with_no_copy:
            version = before
            continue
        if not (
            version and before and after and all(v.blob and stat.S_ISREG(v.mode) for v in (version, before, after))
        ):
            raise Conflict
        if version.blob in (before.blob, after.blob):
            blob: str | None = before.blob
        else:
            blob = version.blob if before.blob == after.blob else merge(version.blob, after.blob, before.blob)
        if not blob:
            raise Conflict
        version = Version(before.mode if version.mode == after.mode else version.mode, blob)
    return version


def plan(
    edits: Iterable[Edit],
    now: Snapshot,
    merge: Merge,
    coverage: Coverage,
    missing: Collection[str] = (),
    *,
    overwrite: bool = False,
) -> UndoPlan:
    """Decide how to take `edits` back.

    With `overwrite`, a file in conflict goes back to what it was before the first edit.

    `missing` are the blobs that damage has taken from the store.
    """

    def has_no_copy(version: Version | None) -> bool:
        return version is not None and (not version.is_kept or version.blob in missing)

    edited = chains(edits)
    moves = _moves(edited, now)
    targets: dict[str, Version | None] = {}
    for name, present_name in moves.items():
        targets[name] = edited.pop(name)[0].before
        targets[present_name] = None
        del edited[present_name]
    # A file that was moved keeps its size and inode.
    only_copies = {edit.before.stamp[:2] for chain in edited.values() for edit in chain if edit.before}
    is_data_lost = any(has_no_copy(chain[0].before) for name, chain in edited.items() if not coverage.rebuildable(name))
    conflicts = []
    lost = []
    spared = []
    for name, chain in edited.items():
        present = now.version(name)
        target = chain[0].before
        if present == target:
            continue
        if has_no_copy(target):
            lost.append(name)
            continue
        if present and not coverage.rebuildable(name):
            is_moved = bool(present.blob or present.stamp) and now.stamps[name][SIZE:CHANGED] in only_copies
            is_replaceable = target is not None and present == chain[-1].after and not is_data_lost
            if is_moved or not (present.is_kept or is_replaceable):
                spared.append(name)
                continue
        try:
            target = rewound(present, chain, merge)
        except Conflict:
            if not overwrite:
                conflicts.append(name)
                continue
        if has_no_copy(target):
            lost.append(name)
        elif target != present:
            targets[name] = target
    stale = {found for name in (*lost, *conflicts) if (found := coverage.rebuildable(name))}
    # Where files are gone for good, as after an upgrade, the added ones have taken their place and must stay.
    replaced = {found for name in lost if name not in now.stamps and (found := coverage.rebuildable(name))}
    lost, conflicts = ([name for name in names if not coverage.rebuildable(name)] for names in (lost, conflicts))
    targets = {name: target for name, target in targets.items() if coverage.rebuildable(name) not in replaced}
    targets, blocked = _fitted(_without_shells(targets, lost, now), now.stamps)
    for name, present_name in list(moves.items()):
        if name not in targets or present_name not in targets:
            del moves[name]
            targets.pop(name, None)
            targets.pop(present_name, None)
    by_name = tuple(sorted(stale, key=lambda found: found.folder))
    return UndoPlan(targets, tuple(sorted(conflicts + blocked)), tuple(lost), tuple(spared), by_name, moves)


def _moves(edited: Mapping[str, Sequence[Edit]], now: Snapshot) -> dict[str, str]:
    """Find the files without a copy that went along with a folder, by their last name, size and inode."""
    added = {
        (PurePosixPath(name).name, *now.stamps[name][SIZE:CHANGED]): name
        for name, chain in edited.items()
        if chain[0].before is None and name in now.stamps
    }
    moves = {}
    for name, chain in edited.items():
        is_gone_without_copy = (before := chain[0].before) and before.stamp and name not in now.stamps
        if before and is_gone_without_copy and (found := added.pop((PurePosixPath(name).name, *before.stamp[:2]), "")):
            moves[name] = found
    return moves


def _without_shells(
    targets: dict[str, Version | None], lost: Iterable[str], now: Snapshot
) -> dict[str, Version | None]:
    """Leave out the inner folders and links of a folder whose files are all lost. They would only mislead."""
    files = (name for name, target in targets.items() if target and stat.S_ISREG(target.mode))
    shells = {folder for name in lost for folder in folders_of(name) if folder not in now.stamps}
    shells -= {folder for name in files for folder in folders_of(name)}
    return {name: target for name, target in targets.items() if shells.isdisjoint(folders_of(name))}


def _fitted(
    targets: dict[str, Version | None], present: Collection[str]
) -> tuple[dict[str, Version | None], list[str]]:
    """Keep each folder in which something stays. Also return the names whose place something else has taken."""
    staying = {name for name in present if name not in targets or targets[name]}
    if any(name.endswith("/") and not target for name, target in targets.items()):
        needed = {folder for name in (*staying, *filter(targets.get, targets)) for folder in folders_of(name)}
        targets = {name: target for name, target in targets.items() if target or name not in needed}
        staying |= needed.intersection(present)

    def is_blocked(name: str) -> bool:
        twin = name[:-1] if name.endswith("/") else f"{name}/"
        return twin in staying or any(folder[:-1] in staying for folder in folders_of(name))

    blocked = {name for name, target in targets.items() if target and is_blocked(name)}
    return {name: target for name, target in targets.items() if name not in blocked}, list(blocked)
