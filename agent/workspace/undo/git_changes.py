"""Deciding how to take changes to a repository back, and saying what they came to."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from inhouse.agent.events import GitChange, GitEdit
from inhouse.agent.text.listing import listed
from inhouse.agent.workspace.git.index import INDEX
from inhouse.agent.workspace.git.state import (
    FILES,
    HEAD,
    INCIDENTAL,
    STASH,
    GitState,
    edits_between,
    head_parts,
    opposite,
    title_of,
)
from inhouse.hardware.errors import Problem

OPERATIONS = {
    f"{FILES}MERGE_HEAD": "merge",
    f"{FILES}rebase-merge/head-name": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
"""The value that shows each operation to be unfinished."""


class GitWork(Protocol):
    """What commands have done to their copies of repositories."""

    refusals: list[str]

    @property
    def have_changed(self) -> bool: ...

    def propose(self) -> list[GitChange]: ...

    def publish(self, change: GitChange) -> bool: ...

    def drop(self) -> None: ...


def reversal(change: GitChange) -> GitChange:
    head = next((edit.before for edit in change.edits if edit.name == HEAD and edit.before), change.head)
    return GitChange(change.top, change.git_dir, head, opposite(change.edits))


def state_for(change: GitChange, root: Path) -> GitState:
    return GitState(Path(change.top), Path(change.git_dir), root)


def net_edits(changes: Iterable[GitChange]) -> dict[str, GitEdit]:
    """Return each value's first and last state in one repository, but for those whose edits cancel out."""
    chains = defaultdict[str, list[GitEdit]](list)
    for edit in (edit for change in changes for edit in change.edits if edit.name not in INCIDENTAL):
        chain = chains[edit.name]
        before = chain.pop().before if chain and chain[-1].after == edit.before else edit.before
        if before != edit.after:
            chain.append(GitEdit(edit.name, before, edit.after))
    return {name: GitEdit(name, chain[0].before, chain[-1].after) for name, chain in chains.items() if chain}


def in_effect(changes: Iterable[GitChange]) -> list[list[GitChange]]:
    """Group the changes by repository, and leave out those that cancel out."""
    groups = defaultdict[str, list[GitChange]](list)
    for change in changes:
        group = groups[change.git_dir]
        if group and group[-1].edits == opposite(change.edits):
            group.pop()
        else:
            group.append(change)
    return [group for group in groups.values() if net_edits(group)]


def rewound(now: Mapping[str, str], changes: Sequence[GitChange]) -> tuple[list[GitEdit], list[str]]:
    """Return the edits that take one repository's changes back, and the values that others have changed since.

    What was staged stays as it is if someone has since staged the same file, committed or switched.
    """
    state = dict(now)
    conflicts = set()
    for change in reversed(changes):
        heads = [change.head, *(edit.before for edit in change.edits if edit.name == HEAD)]
        has_moved = state[HEAD] not in heads
        for edit in change.edits:
            value = state.get(edit.name)
            is_staged = edit.name.startswith(INDEX)
            if value == edit.before or (is_staged and (has_moved or value != edit.after)):
                continue
            if value != edit.after:
                conflicts.add(edit.name)
            elif edit.before is None:
                del state[edit.name]
            else:
                state[edit.name] = edit.before
    names = net_edits(changes).keys()
    edits = [edit for edit in edits_between(now, state) if edit.name in names or edit.name in INCIDENTAL]
    branch, commit = head_parts(state[HEAD])
    if branch in names and state.get(branch, "") != commit:  # Someone has switched to it since.
        conflicts.add(branch)
    return edits, sorted(conflicts.intersection(names))


def plan_git(changes: Iterable[GitChange], root: Path) -> tuple[tuple[GitChange, ...], tuple[str, ...]]:
    """Return the changes that take `changes` back, and the conflicts. A repository with one is left as it is."""
    planned = []
    conflicts = list[str]()
    for group in in_effect(changes):
        real = state_for(group[0], root)
        if not real.git_dir.is_dir():
            continue
        now = real.read() | real.index()
        edits, names = rewound(now, group)
        if names:
            named = [name for name in names if name != HEAD and not name.startswith(FILES)] or names[:1]
            conflicts += (f"{title_of(name)}{_place(real.top, root)}" for name in named)
        elif any(edit.name not in INCIDENTAL for edit in edits):
            head = next((edit.after for edit in edits if edit.name == HEAD and edit.after), now[HEAD])
            planned.append(GitChange(group[0].top, group[0].git_dir, head, tuple(edits)))
    return tuple(planned), tuple(conflicts)


def described(changes: Iterable[GitChange], root: Path) -> tuple[str, ...]:
    """Return a line for each repository on what the changes came to."""
    lines = []
    for group in in_effect(changes):
        real = state_for(group[0], root)
        with contextlib.suppress(Problem, OSError):  # The repository may be gone.
            if phrases := list(_phrases(net_edits(group), real)):
                lines.append(f"Git{_place(real.top, root)}: {', '.join(phrases)}.")
    return tuple(lines)


def _place(top: Path, root: Path) -> str:
    return "" if root.is_relative_to(top) else f" in {os.path.relpath(top, root)}"


def _phrases(edits: Mapping[str, GitEdit], real: GitState) -> Iterator[str]:
    refs = [edit for name, edit in edits.items() if name.startswith("refs/")]
    for verb, chosen in (("created", [e for e in refs if not e.before]), ("deleted", [e for e in refs if not e.after])):
        if chosen:
            yield f"{verb} {listed([title_of(edit.name) for edit in chosen])}"
    old_branch, old_commit = head_parts(edits[HEAD].before if HEAD in edits else None)
    branch, commit = head_parts(edits[HEAD].after if HEAD in edits else None)
    if branch != old_branch or (commit and not branch):
        yield f"switched to {branch.removeprefix('refs/heads/') or f'a detached HEAD at {commit[:12]}'}"
    for edit in refs:
        if edit.after and (start := edit.before or old_commit) and (edit.before or edit.name == branch):
            yield from _movement(real, edit.name.removeprefix("refs/heads/"), start, edit.after)
    stashes = [edit for name, edit in edits.items() if name.startswith(STASH)]
    for verb, count in (("added", sum(not e.before for e in stashes)), ("removed", sum(not e.after for e in stashes))):
        if count:
            yield f"{verb} {_counted(count, 'stash', 'stashes')}"
    if (staged := [name.removeprefix(INDEX) for name in edits if name.startswith(INDEX)]) and HEAD not in edits:
        yield f"changed what is staged of {listed(staged)}"
    for name in filter(edits.__contains__, OPERATIONS):
        yield f"left a {OPERATIONS[name]} unfinished" if edits[name].after else f"ended the {OPERATIONS[name]}"


def _movement(real: GitState, name: str, old: str, new: str) -> Iterator[str]:
    removed, added = map(int, real.git.text("rev-list", "--count", "--left-right", f"{old}...{new}").split())
    if removed:
        yield f"took {_counted(removed, 'commit', 'commits')} off {name}"
    if added:
        yield f"added {_counted(added, 'commit', 'commits')} to {name} ({new[:12]})"


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"
