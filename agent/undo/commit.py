"""--commit: the run's changes and nothing else, with the very bytes that were checked."""

import os
import stat
import tempfile
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from inhouse.agent.changes import Changes
from inhouse.agent.events import Committed, Edit, RunStarted, Version
from inhouse.agent.undo.git import Git
from inhouse.agent.undo.patch import git_mode
from inhouse.agent.undo.plan import chains, folders_of
from inhouse.agent.undo.repository import as_input, git_for, head_of, index_of, names_in
from inhouse.agent.undo.store import blob_id
from inhouse.hardware.errors import Problem

UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


class NotCommitted(Problem):
    def __init__(self, why: str) -> None:
        super().__init__(
            f"The task is done, but nothing was committed: {why}.", "See inhouse diff, and commit by hand."
        )


def commit(start: RunStarted, changes: Changes) -> Committed | None:
    """None if HEAD already has all of it."""
    assert start.checkout
    top, git = Path(start.checkout.top), git_for(start.checkout, Path(start.workspace))
    if any(Path(start.checkout.git_dir, mark).exists() for mark in UNFINISHED):
        raise NotCommitted("a merge, rebase or the like is under way")
    parent = head_of(git)
    with tempfile.TemporaryDirectory() as scratch:
        aside = git.using(GIT_INDEX_FILE=f"{scratch}/index")
        aside("read-tree", parent or "--empty")
        head = index_of(aside)
        edits = _uncommitted(git, head, _edits(changes, Path(start.workspace).relative_to(top), head))
        if not edits:
            return None
        entries = _stored(git, edits, head, changes, Path(scratch))
        staged = index_of(git)
        for name, entry in entries.items():
            if staged.get(name) not in (head.get(name), entry):
                raise NotCommitted(f"you have staged other changes to {name}")
        absent = Version(0, "0" * len(parent))
        rows = as_input(f"{(entry or absent).mode:o} {(entry or absent).blob}\t{n}" for n, entry in entries.items())
        aside("update-index", "-z", "--index-info", given=rows)
        tree = aside.text("write-tree")
    message = _message(start)
    made = git.text("commit-tree", "--no-gpg-sign", *(["-p", parent] if parent else []), tree, given=message.encode())
    git("update-index", "-z", "--index-info", given=rows)
    git("update-ref", "-m", f"inhouse: {message.splitlines()[0]}", "HEAD", made, parent)
    return Committed(made, git.text("symbolic-ref", "--quiet", "--short", "HEAD", fine=(0, 1)))


def _edits(changes: Changes, folder: Path, head: Mapping[str, Version]) -> list[Edit]:
    """From the top of the checkout. Of the check's own output, only what it did to tracked files."""
    by_calls = {edit.path for step in changes.steps if step.kind == "call" for edit in step.edits}
    edits = []
    for name, chain in chains(edit for step in changes.steps for edit in step.edits).items():
        if not name.endswith("/") and (name in by_calls or str(folder / name) in head):
            edits.append(Edit(str(folder / name), chain[0].before, changes.checkpoints.last.version(name)))
    return edits


def _uncommitted(git: Git, head: Mapping[str, Version], edits: Sequence[Edit]) -> list[Edit]:
    """Without what git ignores or has already. Refuses whatever would make the commit more or less than the run's."""
    new = as_input(f"./{edit.path}" for edit in edits if edit.after and edit.path not in head)
    ignored = set(names_in(git("check-ignore", "--no-index", "-z", "--stdin", given=new, fine=(0, 1))))
    edits = [edit for edit in edits if edit.path in head or (edit.after and f"./{edit.path}" not in ignored)]
    tracked = [edit.path for edit in edits if edit.path in head]
    blobs = dict(zip(tracked, map(blob_id, git.contents(head[name].blob for name in tracked)), strict=True))
    kept = []
    for edit in edits:
        name, before, after = edit.path, edit.before, edit.after
        if any(os.path.exists(git.folder / folder / ".git") for folder in folders_of(name)):
            raise NotCommitted(f"{name} is in another repository")
        if not all(side.blob for side in (before, after) if side):
            raise NotCommitted(f"the checkpoints have no copy of {name}")
        if after and after.blob == blobs.get(name) and _mode(edit, head) == head[name].mode:
            continue
        if (before and before.blob) != blobs.get(name):
            raise NotCommitted(f"{name} differed from HEAD before the run changed it")
        kept.append(edit)
    found = names_in(git("check-attr", "-z", "--stdin", "filter", given=as_input(e.path for e in kept if e.after)))
    for name, value in zip(found[::3], found[2::3], strict=True):
        if value not in ("unspecified", "unset"):  # Without its filter, a file might go in unencrypted.
            raise NotCommitted(f"{name} needs the filter {value}, and inhouse runs none")
    return kept


def _stored(
    git: Git, edits: Iterable[Edit], head: Mapping[str, Version], changes: Changes, scratch: Path
) -> dict[str, Version | None]:
    """Copy the contents from the checkpoints into the repository, and give the index's entries, deletions first."""
    written = [(edit, edit.after.blob) for edit in edits if edit.after]
    blobs = [blob for _, blob in written]
    for blob, data in zip(blobs, changes.checkpoints.store.contents(blobs), strict=True):
        (scratch / blob).write_bytes(data)
    paths = os.fsencode("".join(f"{scratch / blob}\n" for blob in blobs))
    ids = git.text("hash-object", "-w", "--no-filters", "--stdin-paths", given=paths).split()
    entries: dict[str, Version | None] = {edit.path: None for edit in edits if not edit.after}
    return entries | {edit.path: Version(_mode(edit, head), id) for (edit, _), id in zip(written, ids, strict=True)}


def _mode(edit: Edit, head: Mapping[str, Version]) -> int:
    """HEAD's own, unless the run changed it: some file systems make every file executable."""
    assert edit.after
    same = edit.before and edit.path in head and git_mode(edit.before) == git_mode(edit.after)
    return head[edit.path].mode if same and stat.S_ISREG(edit.after.mode) else git_mode(edit.after)


def _message(start: RunStarted) -> str:
    task = start.task.strip()
    subject = " ".join(task.splitlines()[0].split())
    subject = subject if len(subject) <= 72 else f"{textwrap.wrap(subject, 69)[0]}..."
    parts = [subject, task if task != subject else "", f"Checked with: {start.check}\nInhouse-Session: {start.session}"]
    return "\n\n".join(filter(None, parts)).encode(errors="replace").decode() + "\n"
