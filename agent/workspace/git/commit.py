"""--commit: the run's changes and nothing else, with the very bytes that were checked."""

import os
import stat
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.events import Checkout, Committed, GitChange, GitEdit, RunStarted, Version
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.checkpoints.snapshot import folders_of, is_granted
from inhouse.agent.workspace.git.command import Git
from inhouse.agent.workspace.git.index import INDEX, INTENT
from inhouse.agent.workspace.git.repository import as_input, git_for, head_of, index_of, names_in, position_of
from inhouse.agent.workspace.git.state import HEAD, GitState, edits_between, head_parts
from inhouse.agent.workspace.git.worktree import SUBMODULE
from inhouse.agent.workspace.undo.patch import git_mode
from inhouse.agent.workspace.undo.plan import chains
from inhouse.hardware.errors import Problem

UNFINISHED = (
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
    "BISECT_LOG",
)
NAMES_AT_ONCE = 500


@dataclass(frozen=True)
class FileChange:
    path: str
    before: Version | None
    after: Version | None
    is_shared: bool
    """Whether someone else changed the file between or after the run's changes."""


class NotCommitted(Problem):
    def __init__(self, why: str) -> None:
        super().__init__(
            f"The task is done, but nothing was committed: {why}.", "See inhouse diff, and commit by hand."
        )


def commit(start: RunStarted, changes: Changes, message: str) -> Committed | None:
    """Commit the run's changes. Return None if HEAD already has all of them."""
    assert start.checkout
    top = Path(start.checkout.top)
    git = git_for(start.checkout, Path(start.workspace))
    if is_unfinished(start.checkout):
        raise NotCommitted("a merge, rebase, bisect or the like is under way")
    own = [edit for change in changes.git_changes if change.git_dir == start.checkout.git_dir for edit in change.edits]
    if _expected_position(start.checkout.head, own) not in ("", position := position_of(git)):
        then, now = (name.removeprefix("refs/heads/") for name in (start.checkout.head, position))
        raise NotCommitted(f"the run began on {then}, but {now} is checked out now")
    parent = head_of(git)
    with tempfile.TemporaryDirectory() as scratch:
        aside = git.using(GIT_INDEX_FILE=f"{scratch}/index")
        aside("read-tree", parent or "--empty")
        head = index_of(aside)
        edits = _committable(git, head, _edits(changes, Path(start.workspace).relative_to(top), head))
        if not (entries := _entries(git, edits, head, _files_at_start(aside, own, head), changes)):
            return None
        staged = index_of(git)
        for name, entry in entries.items():
            if staged.get(name) not in (head.get(name), entry) and not _is_staged_by(own, name, staged.get(name)):
                raise NotCommitted(f"you have staged other changes to {name}")
        stage(aside, entries)
        tree = aside.text("write-tree")
    made = git.text("commit-tree", "--no-gpg-sign", *(["-p", parent] if parent else []), tree, given=message.encode())
    state = GitState(top, Path(start.checkout.git_dir), Path(start.workspace))
    before = state.read() | state.index()
    stage(git, entries)
    git("update-ref", "-m", f"inhouse: {message.splitlines()[0]}", "HEAD", made, parent)
    after = state.read() | state.index()
    names = {HEAD, position, *(INDEX + name for name in entries)}
    changed = tuple(edit for edit in edits_between(before, after) if edit.name in names)
    change = GitChange(start.checkout.top, start.checkout.git_dir, after[HEAD], changed)
    return Committed(made, git.text("symbolic-ref", "--quiet", "--short", "HEAD", fine=(0, 1)), (change,))


def is_unfinished(checkout: Checkout) -> bool:
    """Say whether a merge, rebase, bisect or the like is under way."""
    return any(Path(checkout.git_dir, mark).exists() for mark in UNFINISHED)


def stage(git: Git, entries: Mapping[str, Version | None]) -> None:
    """Set entries of the index, and remove those that are None. These go first, since a folder may replace a file."""
    absent = Version(0, "0" * len(git.text("hash-object", "--stdin")))
    rows = sorted(f"{(entry or absent).mode:o} {(entry or absent).blob}\t{name}" for name, entry in entries.items())
    git("update-index", "-z", "--index-info", given=as_input(rows))


def as_stored(git: Git, name: str, data: bytes, *options: str, is_raw: bool) -> str:
    """Return the blob that git add would make of a content, by the attributes and settings for its name."""
    return git.text("hash-object", *options, "--no-filters" if is_raw else f"--path={name}", "--stdin", given=data)


def ignored_among(git: Git, names: Iterable[str]) -> set[str]:
    given = as_input(f"./{name}" for name in names)
    found = names_in(git("check-ignore", "--no-index", "-z", "--stdin", given=given, fine=(0, 1)))
    return {name.removeprefix("./") for name in found}


def is_in_another_repository(git: Git, head: Mapping[str, Version], name: str) -> bool:
    return any(
        (folder[:-1] in head and head[folder[:-1]].mode == SUBMODULE) or os.path.exists(git.folder / folder / ".git")
        for folder in (*folders_of(name), f"{name}/")
    )


def left_out(start: RunStarted, changes: Changes) -> dict[str, bytes | None]:
    """Return the workspace's files that the run's commit will not hold as they are, with what it will hold instead.

    Installed packages and build output do not count. There are none if the run is not to be committed.
    """
    if not (start.checkout and start.checkout.commits):
        return {}
    git = git_for(start.checkout, Path(start.workspace))
    folder = Path(start.workspace).relative_to(start.checkout.top)
    with tempfile.TemporaryDirectory() as scratch:
        aside = git.using(GIT_INDEX_FILE=f"{scratch}/index")
        aside("read-tree", head_of(git) or "--empty")
        head = index_of(aside)
        changed = set(names_in(aside("diff", "--no-ext-diff", "--no-textconv", "--name-only", "-z")))
    try:
        own = {edit.path for edit in _committable(git, head, _edits(changes, folder, head))}
    except NotCommitted:  # The user hears of that when the commit is due.
        return {}
    checkpoints = changes.checkpoints
    names = {*checkpoints.last.blobs, *(os.path.relpath(path, folder) for path in changed)}
    paths = {name: str(folder / name) for name in sorted(names) if not (is_granted(name) or name.startswith("../"))}
    filtered = filters_of(git, changed)
    found: dict[str, bytes | None] = {}
    for name, path in paths.items():
        is_elsewhere = path in filtered or any(each[:-1] in head for each in folders_of(path))  # As in a submodule.
        if path in own or is_elsewhere or checkpoints.coverage.rebuildable_around(name):
            continue
        if path not in head:
            found[name] = None
        elif path in changed and stat.S_ISREG(head[path].mode):
            (found[name],) = git.contents([head[path].blob])
    return found


def _edits(changes: Changes, folder: Path, head: Mapping[str, Version]) -> list[FileChange]:
    """Return the run's changes, named from the top of the checkout. Of the check's, only tracked files count."""
    by_calls = {edit.path for step in changes.steps if step.kind == "call" for edit in step.edits}
    checkpoints = changes.checkpoints
    edits = []
    for name, chain in chains(edit for step in changes.steps for edit in step.edits).items():
        path = str(folder / name)
        is_new_work = name in by_calls and not checkpoints.coverage.rebuildable(name)
        if name.endswith("/") or is_granted(name) or not (is_new_work or path in head):
            continue
        is_shared = len(chain) > 1 or chain[-1].after != checkpoints.last.version(name)
        edits.append(FileChange(path, chain[0].before, chain[-1].after, is_shared))
    # A file that is as it was at first may yet differ from a commit that the run has made or switched to.
    staged = {edit.name for change in changes.git_changes for edit in change.edits}
    for name in sorted(by_calls):
        path = str(folder / name)
        version = checkpoints.last.version(name)
        if INDEX + path in staged and version == checkpoints.start.version(name):
            edits.append(FileChange(path, version, version, is_shared=False))
    return edits


def _expected_position(first: str, own: Sequence[GitEdit]) -> str:
    """Return the branch or commit that the run's own commands have led to from `first`."""
    position = first
    for edit in own:
        if edit.name == HEAD and position == _position_in(edit.before):
            position = _position_in(edit.after)
    return position


def _position_in(head: str | None) -> str:
    branch, commit = head_parts(head)
    return branch or commit


def _files_at_start(aside: Git, own: Sequence[GitEdit], head: Mapping[str, Version]) -> Mapping[str, Version]:
    """Return the files of the commit that was checked out before the run first committed or switched."""
    first = next((edit for edit in own if edit.name == HEAD), None)
    if not first:
        return head
    other = aside.using(GIT_INDEX_FILE=f"{aside.environment['GIT_INDEX_FILE']}-at-start")
    other("read-tree", head_parts(first.before)[1] or "--empty")
    return index_of(other)


def _is_staged_by(own: Sequence[GitEdit], path: str, staged: Version | None) -> bool:
    """Return whether what is staged of a file is what the run itself last staged."""
    values = [edit.after for edit in own if edit.name == INDEX + path]
    return bool(values) and values[-1] in (INTENT, staged and f"{staged.mode:o} {staged.blob} 0")


def _committable(git: Git, head: Mapping[str, Version], edits: Sequence[FileChange]) -> list[FileChange]:
    """Leave out what git ignores, and refuse whatever would make the commit more or less than the run's work."""
    ignored = ignored_among(git, (edit.path for edit in edits if edit.path not in head))
    edits = [edit for edit in edits if edit.path not in ignored]
    for name in (edit.path for edit in edits):
        if is_in_another_repository(git, head, name):
            raise NotCommitted(f"{name} is in another repository")
    edits = [edit for edit in edits if edit.after or edit.path in head]
    for edit in edits:
        name = edit.path
        if not all(side.blob for side in (edit.before, edit.after) if side):
            raise NotCommitted(f"the checkpoints have no copy of {name}")
        if edit.is_shared:
            raise NotCommitted(f"someone else changed {name} too")
    for name, value in filters_of(git, (edit.path for edit in edits if edit.after)).items():
        # Without its filter, a file might go in unencrypted.
        raise NotCommitted(f"{name} needs the filter {value}, and inhouse runs none")
    return edits


def filters_of(git: Git, names: Iterable[str]) -> dict[str, str]:
    """Return the filter of each of the files that has one."""
    found = names_in(git("check-attr", "-z", "--stdin", "filter", given=as_input(names)))
    pairs = zip(found[::3], found[2::3], strict=True)
    return {name: value for name, value in pairs if value not in ("unspecified", "unset")}


def _entries(
    git: Git,
    edits: Sequence[FileChange],
    head: Mapping[str, Version],
    at_start: Mapping[str, Version],
    changes: Changes,
) -> dict[str, Version | None]:
    """Store the new contents in the repository, and return the entries that differ from HEAD."""

    def as_git_has_it(name: str, version: Version, *options: str) -> str:
        (data,) = changes.checkpoints.store.contents([version.blob])
        # git leaves the carriage returns alone in a file that was committed with them, unless an attribute says text.
        is_raw = stat.S_ISLNK(version.mode) or name in unconverted
        return as_stored(git, name, data, *options, is_raw=is_raw)

    def was_as(edit: FileChange, committed: Version | None) -> bool:
        """Return whether the file had that content before the run changed it."""
        if not (edit.before and committed):
            return edit.before is None and committed is None
        return edit.before.blob == committed.blob or as_git_has_it(edit.path, edit.before) == committed.blob

    unconverted = committed_with_crlf(git, [edit.path for edit in edits if edit.path in head])
    entries: dict[str, Version | None] = {}
    for edit in edits:
        name = edit.path
        committed = head.get(edit.path)
        entry = edit.after and Version(_mode(edit, head), as_git_has_it(name, edit.after, "-w"))
        if entry == committed:
            continue
        if was_as(edit, committed) or was_as(edit, at_start.get(name)):
            entries[name] = entry
        elif edit.before != edit.after:
            raise NotCommitted(f"{name} differed from HEAD before the run changed it")
    return entries


def committed_with_crlf(git: Git, names: Sequence[str]) -> set[str]:
    """Return the tracked files that git add would not convert, though hash-object would."""
    found = set()
    for start in range(0, len(names), NAMES_AT_ONCE):
        for row in names_in(
            git("--literal-pathspecs", "ls-files", "-z", "--eol", "--", *names[start : start + NAMES_AT_ONCE])
        ):
            facts, _, name = row.partition("\t")
            stored, _, attribute = facts.split()[:3]
            if stored in ("i/crlf", "i/mixed") and attribute != "attr/text":
                found.add(name)
    return found


def _mode(edit: FileChange, head: Mapping[str, Version]) -> int:
    """Return the mode in HEAD, unless the run changed it. Some file systems make every file executable."""
    assert edit.after
    same = edit.before and edit.path in head and git_mode(edit.before) == git_mode(edit.after)
    return head[edit.path].mode if same and stat.S_ISREG(edit.after.mode) else git_mode(edit.after)
