"""Deciding what taking edits back means for the files as they are now. Nothing here touches a file."""

import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from inhouse.agent.events import Edit, Version
from inhouse.agent.undo.snapshot import CHANGED, SIZE, Snapshot

Merge = Callable[[str, str, str], str | None]
"""Of blobs: ours, their base and theirs. None if they overlap."""


class Conflict(Exception):
    pass


@dataclass(frozen=True)
class Plan:
    targets: Mapping[str, Version | None]
    """What to put in each place, or None for nothing."""
    conflicts: tuple[str, ...]
    """Changed by someone else since, in a way that cannot be kept."""
    lost: tuple[str, ...]
    """Their earlier version has no copy."""
    spared: tuple[str, ...]
    """Their present version may be the only copy of something."""


def chains(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    """Each name's edits in order, joined where nobody else came between them, and without those that cancel out."""
    found: defaultdict[str, list[Edit]] = defaultdict(list)
    for edit in edits:
        chain = found[edit.path]
        before = chain.pop().before if chain and chain[-1].after == edit.before else edit.before
        if before != edit.after:
            chain.append(replace(edit, before=before))
    return {name: chain for name, chain in sorted(found.items()) if chain}


def rewound(version: Version | None, chain: Sequence[Edit], merge: Merge) -> Version | None:
    """`version` without the edits in `chain`, but with everyone else's."""
    for edit in reversed(chain):
        before, after = edit.before, edit.after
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


def plan(edits: Iterable[Edit], now: Snapshot, merge: Merge, *, overwrite: bool = False) -> Plan:
    """With `overwrite`, a file in conflict goes back to what it was before the first edit."""
    edited = chains(edits)
    # A file that was moved keeps its size and inode.
    only_copies = {edit.before.stamp[:2] for chain in edited.values() for edit in chain if edit.before}
    targets: dict[str, Version | None] = {}
    conflicts, lost, spared = [], [], []
    for name, chain in edited.items():
        present, target = now.version(name), chain[0].before
        if present == target:
            continue
        if target and not target.is_kept:
            lost.append(name)
            continue
        if present and (not present.is_kept or (present.blob and now.stamps[name][SIZE:CHANGED] in only_copies)):
            spared.append(name)
            continue
        try:
            target = rewound(present, chain, merge)
        except Conflict:
            if not overwrite:
                conflicts.append(name)
                continue
        if target and not target.is_kept:
            lost.append(name)
        elif target != present:
            targets[name] = target
    targets = _without_shells(targets, lost, now)
    targets, blocked = _fitted(targets, now.stamps)
    return Plan(targets, tuple(sorted(conflicts + blocked)), tuple(lost), tuple(spared))


def folders_of(name: str) -> Iterator[str]:
    """Those that hold it, from the outside in."""
    return (name[: index + 1] for index, character in enumerate(name[:-1]) if character == "/")


def _without_shells(
    targets: dict[str, Version | None], lost: Iterable[str], now: Snapshot
) -> dict[str, Version | None]:
    """Of a folder whose files are all lost, such as node_modules, the inner folders and links would only mislead."""
    files = (name for name, target in targets.items() if target and stat.S_ISREG(target.mode))
    shells = {folder for name in lost for folder in folders_of(name) if folder not in now.stamps}
    shells -= {folder for name in files for folder in folders_of(name)}
    return {name: target for name, target in targets.items() if shells.isdisjoint(folders_of(name))}


def _fitted(
    targets: dict[str, Version | None], present: Collection[str]
) -> tuple[dict[str, Version | None], list[str]]:
    """A folder stays while something stays in it. Also gives the names whose place something else has taken."""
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
