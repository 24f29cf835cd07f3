"""A repository's state as named values, and changing them without overwriting what someone else has done.

| Name                          | Value                                                        |
| HEAD                          | Its branch and its commit, with a space. Either may be empty |
| refs/heads/main, ORIG_HEAD... | The object's id                                              |
| stash/ID                      | The stash's time and message, with a space                   |
| index/PATH                    | See `index.py`                                               |
| files/MERGE_MSG...            | The text of a file of an unfinished merge, rebase or bisect  |
"""

import contextlib
import functools
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from inhouse.agent.events import GitEdit
from inhouse.agent.workspace.git.command import Git
from inhouse.agent.workspace.git.index import INDEX, entries_in, stages_of, write_entries
from inhouse.agent.workspace.git.repository import git_at
from inhouse.agent.workspace.git.untrusted import UntrustedFolder
from inhouse.hardware.errors import Problem

HEAD = "HEAD"
STASH = "stash/"
FILES = "files/"
STASH_REF = "refs/stash"
PSEUDO_REFS = ("ORIG_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD")
INCIDENTAL = ("ORIG_HEAD", "REBASE_HEAD")
"""git leaves these behind as reminders. They change along with the rest, and are never in conflict."""
OPERATION_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
OPERATION_FILE = re.compile(
    r"MERGE_(HEAD|MSG|MODE|AUTOSTASH)|SQUASH_MSG|BISECT_[A-Z_]+|(rebase-merge|rebase-apply|sequencer)/[\w.-]+"
)
KEPT = "INHOUSE_HEAD"
"""A ref whose reflog keeps the commits that undo may need from being pruned. git log --all does not show it."""
GITLINK = "160000"
LOCK_SECONDS = 1
"""How long to wait for the index, which an editor's git status locks for a moment."""


def head_parts(value: str | None) -> tuple[str, str]:
    """Return the branch and the commit in a value of HEAD."""
    branch, _, commit = (value or "").partition(" ")
    return branch, commit


def edits_between(then: Mapping[str, str], now: Mapping[str, str]) -> list[GitEdit]:
    names = [name for name, value in now.items() if then.get(name) != value]
    return [GitEdit(name, then.get(name), now.get(name)) for name in sorted([*names, *(then.keys() - now.keys())])]


def opposite(edits: Iterable[GitEdit]) -> tuple[GitEdit, ...]:
    return tuple(GitEdit(edit.name, edit.after, edit.before) for edit in edits)


def stashes_in(state: Mapping[str, str]) -> list[str]:
    """Return the names of the stashes, oldest first."""
    return sorted((name for name in state if name.startswith(STASH)), key=lambda name: int(state[name].split()[0]))


def title_of(name: str) -> str:
    """Return a value's name as a person would say it."""
    for prefix, kind in (("refs/heads/", "the branch"), ("refs/tags/", "the tag"), (INDEX, "the staged file")):
        if name.startswith(prefix):
            return f"{kind} {name.removeprefix(prefix)}"
    return "the stash" if name.startswith(STASH) else name.removeprefix(FILES)


def operation_files(folder: UntrustedFolder, names: Iterable[str]) -> dict[str, str]:
    texts = {FILES + name: folder.text(name) for name in names if OPERATION_FILE.fullmatch(name)}
    return {name: text for name, text in texts.items() if text is not None}


class ChangedMeanwhile(Problem):
    def __init__(self, name: str) -> None:
        super().__init__(f"Someone else has changed {title_of(name)} meanwhile.", "See git status, and try again.")


class GitState:
    """The state of one checkout's repository."""

    def __init__(self, top: Path, git_dir: Path, workspace: Path) -> None:
        self.top = top
        self.git_dir = git_dir
        self.root = workspace
        self.common = git_dir.parent.parent if (git_dir / "commondir").exists() else git_dir
        """The folder with the objects, hooks and settings, which worktrees share."""

    @functools.cached_property
    def git(self) -> Git:
        return git_at(self.top, self.git_dir, self.root).using(GIT_NO_REPLACE_OBJECTS="1")

    def read(self) -> dict[str, str]:
        """Return the state without the index. A symbolic ref's value is its target after "ref: "."""
        state = dict[str, str]()
        for row in self.git.text("for-each-ref", "--format=%(refname) %(objectname) %(symref)").split("\n"):
            if row:
                name, object_id, target = row.split(" ")
                state[name] = f"ref: {target}" if target else object_id
        if state.pop(STASH_REF, None):
            for commit, seconds, message in self.reflog(STASH_REF):
                state[STASH + commit] = f"{seconds} {message}"
        commits = self.resolved([HEAD, *PSEUDO_REFS])
        branch = self.git.text("symbolic-ref", "--quiet", HEAD, fine=(0, 1))
        folder = UntrustedFolder(self.git_dir)
        names = [*folder.names(), *(name for each in OPERATION_FOLDERS for name in folder.files(each))]
        return state | commits | {HEAD: f"{branch} {commits.get(HEAD, '')}"} | operation_files(folder, names)

    def index(self) -> dict[str, str]:
        return entries_in(self.git, self.git_dir / "index")

    def reflog(self, ref: str, most: int = -1) -> list[tuple[str, str, str]]:
        """Return the commit, time and message of a ref's latest entries, oldest first."""
        options = ("--walk-reflogs", "--no-show-signature", "--date=unix", f"--max-count={most}")
        rows = self.git.text("log", *options, "--format=%H %gd %gs", ref, "--").split("\n")
        found = (re.fullmatch(r"(\w+) \S*\{(\d+)\} (.*)", row) for row in reversed(rows))
        return [(entry[1], entry[2], entry[3]) for entry in found if entry]

    def resolved(self, revisions: Iterable[str]) -> dict[str, str]:
        """Return the object's id for each of `revisions` that names one."""
        names = list(revisions)
        given = os.fsencode("".join(f"{name}\n" for name in names))
        rows = self.git.text("cat-file", "--buffer", "--batch-check=%(objectname)", given=given) if names else ""
        return {name: row for name, row in zip(names, rows.split("\n"), strict=False) if " " not in row}

    def other_worktrees(self) -> dict[Path, str]:
        """Return the repository's other checkouts, each with its HEAD as git would write it."""
        if not (self.common / "worktrees").is_dir():
            return {}
        found = dict[Path, str]()
        for block in self.git.text("worktree", "list", "--porcelain").split("\n\n"):
            facts = dict(line.partition(" ")[::2] for line in block.split("\n"))
            if HEAD in facts and Path(facts["worktree"]) not in (self.top, self.git_dir):
                found[Path(facts["worktree"])] = f"ref: {facts['branch']}" if "branch" in facts else facts[HEAD]
        return found

    def require_plain(self) -> None:
        """Raise a Problem if git could be led out of the repository, as a command that made it might have arranged."""
        pointer = UntrustedFolder(self.git_dir).text("commondir") or ""
        is_plain = os.path.realpath(self.git_dir / pointer.strip()) == str(self.common)
        folders = list({self.git_dir, self.common})
        for folder in folders:
            for entry in os.scandir(folder):
                is_plain &= entry.name == "hooks" or not entry.is_symlink()
                is_written = folder not in (self.git_dir, self.common) or entry.name in ("objects", "refs", "logs")
                if is_written and entry.is_dir(follow_symlinks=False) and folder != self.common / "objects":
                    folders.append(Path(entry.path))
        if not is_plain:
            raise Problem(f"{self.git_dir} has links that lead elsewhere.", "Run git there yourself.")

    def check(self, edits: Sequence[GitEdit]) -> None:
        """Raise a Problem unless each value is still as its edit found it, and the objects that they need exist."""
        self.require_plain()
        now = self.read()
        if any(edit.name.startswith(INDEX) for edit in edits):
            self._wait_for_index()
            now |= self.index()
        elsewhere = {head: folder for folder, head in self.other_worktrees().items()}
        for edit in edits:
            if edit.name not in INCIDENTAL and now.get(edit.name) != edit.before:
                raise ChangedMeanwhile(edit.name)
            if folder := elsewhere.get(f"ref: {edit.name}"):
                raise Problem(f"{folder} has {title_of(edit.name)} checked out.", "Use another branch.")
        staged = (edit.after for edit in edits if edit.name.startswith(INDEX))
        blobs = {blob for value in staged for mode, blob in stages_of(value) if mode != GITLINK}
        if missing := blobs - self.resolved(blobs).keys():
            raise Problem(f"The repository lacks the object {min(missing)}.", "Stage the files again.")

    def apply(self, edits: Sequence[GitEdit]) -> None:
        """Make all of the edits, or raise a Problem and make none."""
        self.check(edits)
        self.keep(_commits_left_behind(edits))
        refs = [edit for edit in edits if edit.name.startswith("refs/") or edit.name in PSEUDO_REFS]
        parts: list[tuple[Callable[[Sequence[GitEdit]], None], list[GitEdit]]] = [
            (functools.partial(write_entries, self.git), [edit for edit in edits if edit.name.startswith(INDEX)]),
            (self._write_refs, [edit for edit in refs if not edit.after]),  # A new a/b may need a's place.
            (self._write_refs, [edit for edit in refs if edit.after]),
            (self._write_head, [edit for edit in edits if edit.name == HEAD]),
            (self._write_stashes, [edit for edit in edits if edit.name.startswith(STASH)]),
            (self._write_files, [edit for edit in edits if edit.name.startswith(FILES)]),
        ]
        with contextlib.ExitStack() as rollback:
            for write, part in parts:
                if part:
                    write(part)
                    rollback.callback(write, opposite(part))
            rollback.pop_all()

    def keep(self, objects: Iterable[str]) -> None:
        for object_id in objects:
            self.git.attempt("update-ref", "--create-reflog", "-m", "inhouse: kept for undo", KEPT, object_id)

    def _wait_for_index(self) -> None:
        deadline = time.monotonic() + LOCK_SECONDS
        while (lock := self.git_dir / "index.lock").exists():
            if time.monotonic() > deadline:
                raise Problem(f"Another git is at work, or has left {lock} behind.", "Try again once that is gone.")
            time.sleep(LOCK_SECONDS / 50)

    def _write_refs(self, edits: Sequence[GitEdit]) -> None:
        """Change refs in one transaction, in which git compares each with its old value."""
        commands = []
        for edit in edits:
            no_object = "0" * len(edit.before or edit.after or "")
            old = "" if edit.name in INCIDENTAL else edit.before or no_object
            commands.append(f"update {edit.name}\0{edit.after or no_object}\0{old}\0")
        self.git("update-ref", "-m", "inhouse", "--no-deref", "-z", "--stdin", given=os.fsencode("".join(commands)))

    def _write_head(self, edits: Sequence[GitEdit]) -> None:
        old_branch, old_commit = head_parts(edits[0].before)
        branch, commit = head_parts(edits[0].after)
        origin = old_branch.removeprefix("refs/heads/") or old_commit
        # git switch - reads this message.
        message = f"checkout: moving from {origin} to {branch.removeprefix('refs/heads/') or commit}"
        if not branch:
            expected = [] if old_branch else [old_commit]
            self.git("update-ref", "-m", message, "--no-deref", HEAD, commit, *expected)
        elif branch != old_branch:
            self.git("symbolic-ref", "-m", message, HEAD, branch)

    def _write_stashes(self, edits: Sequence[GitEdit]) -> None:
        """Put each stash in its place by time. A list can only be added to, so later ones are stored again first."""
        old = self.reflog(STASH_REF) if self.resolved([STASH_REF]) else []
        values = {STASH + commit: f"{seconds} {message}" for commit, seconds, message in old}
        for edit in edits:
            values.pop(edit.name, None)
        added = {edit.name: edit.after for edit in edits if edit.after}
        values |= added
        wanted = stashes_in(values)
        first_new = min(map(wanted.index, added), default=len(wanted))
        for name in wanted[first_new:]:
            seconds, _, message = values[name].partition(" ")
            dated = self.git.using(GIT_COMMITTER_DATE=f"@{seconds} +0000")
            dated("update-ref", "--create-reflog", "-m", message or "stash", STASH_REF, name.removeprefix(STASH))
        for commit, _, _ in old:
            if STASH + commit not in wanted[:first_new]:
                self._drop_oldest(commit)

    def _drop_oldest(self, commit: str) -> None:
        commits = [entry[0] for entry in self.reflog(STASH_REF)]
        if commit in commits:
            self.git("stash", "drop", "--quiet", f"stash@{{{len(commits) - 1 - commits.index(commit)}}}")

    def _write_files(self, edits: Sequence[GitEdit]) -> None:
        folder = UntrustedFolder(self.git_dir)
        for edit in edits:
            folder.write(edit.name.removeprefix(FILES), edit.after)
        for name in OPERATION_FOLDERS:  # git takes even an empty one for an operation that is under way.
            with contextlib.suppress(OSError):
                (self.git_dir / name).rmdir()


def _commits_left_behind(edits: Iterable[GitEdit]) -> Iterable[str]:
    """Yield the tips of what is deleted, since a ref's reflog goes with it."""
    for edit in edits:
        if edit.before and not edit.after and edit.name.startswith(("refs/", STASH)):
            yield edit.name.removeprefix(STASH) if edit.name.startswith(STASH) else edit.before
