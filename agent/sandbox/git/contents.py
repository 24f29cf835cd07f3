"""Checking the files in new commits and in the index, which the user's git would later check out.

A command could otherwise commit a hook that it may not write, or give a hidden file's content a name that it may read.
"""

import functools
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.events import GitChange, GitEdit
from inhouse.agent.sandbox.git import operations
from inhouse.agent.workspace.checkpoints.snapshot import content_of
from inhouse.agent.workspace.files import MAX_FILE_BYTES, READ_ONLY, Workspace
from inhouse.agent.workspace.git.index import INDEX, stages_of
from inhouse.agent.workspace.git.repository import names_in
from inhouse.agent.workspace.git.state import FILES, GITLINK, HEAD, STASH, GitState, head_parts
from inhouse.hardware.errors import Problem

SYMLINK = "120000"
DELETED = "000000"


@dataclass(frozen=True)
class TreeEntry:
    path: str
    mode: str
    object_id: str
    earlier_modes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ContentCheck:
    real: GitState
    workspace: Workspace
    protected: Collection[Path]
    """The paths that commands cannot change."""
    hidden_objects: Collection[str]

    def require_allowed(self, change: GitChange) -> None:
        """Raise a Problem if the change holds a file that a command could not have written, unless the user has it."""
        suspects = [entry for entry in self._committed(change.edits) if self._is_suspect(entry)]
        if staged := [entry for entry in _staged(change.edits) if self._is_suspect(entry)]:
            in_head = self._files_of(head_parts(change.head)[1])  # That commit is an old one, or is checked here.
            suspects += (entry for entry in staged if (entry.path, entry.object_id) not in in_head)
        index = self.real.index() if suspects else {}
        for entry in suspects:
            is_staged = (entry.mode, entry.object_id) in stages_of(index.get(INDEX + entry.path))
            if is_staged or self._is_on_disk(entry) or self._is_in_history(entry):
                continue
            if entry.mode == GITLINK:
                raise Problem(f"It adds the repository {entry.path} as a submodule.", "Leave that folder out.")
            raise Problem(f"It gives {entry.path} a content that no command may put there.", "Leave that file out.")

    def _committed(self, edits: Sequence[GitEdit]) -> Iterator[TreeEntry]:
        """Yield the files in which each new commit differs from all of its parents."""
        tips = "".join(f"{commit}\n" for commit in tips_of(edits, self.real)).encode()
        if not (commits := tips and self.real.git("rev-list", "--stdin", "--not", "--all", given=tips)):
            return
        options = ("-r", "-c", "-z", "--root", "--raw", "--no-commit-id", "--no-renames", "--ignore-submodules=none")
        rows = names_in(self.real.git("diff-tree", "--stdin", *options, given=commits))
        for row, path in zip(rows[::2], rows[1::2], strict=True):
            parents = row.count(":")
            facts = row.lstrip(":").split()
            if facts[parents] != DELETED:
                yield TreeEntry(path, facts[parents], facts[-2], tuple(facts[:parents]))

    def _is_suspect(self, entry: TreeEntry) -> bool:
        if not {"", ".", ".."}.isdisjoint(entry.path.split("/")):
            raise Problem(f"It names the path {entry.path!r}.", "Leave that file out.")
        path = self.real.top / entry.path
        if entry.object_id in self.hidden_objects or not self.workspace.root_of(path):
            return True
        if entry.mode == GITLINK:  # git status runs git in there, with whatever settings it finds.
            return GITLINK not in entry.earlier_modes
        if entry.mode == SYMLINK and any(each.is_relative_to(path) for each in self.protected):
            return True
        if any(part.lower() in READ_ONLY for part in entry.path.split("/")):
            return True
        is_suspect_name = self.workspace.policy.suspect_names.fullmatch
        may_be_restricted = any(map(is_suspect_name, (*self._top_names, *entry.path.split("/"))))
        return may_be_restricted and self.workspace.restriction(path, writing=True).decision != "allow"

    @functools.cached_property
    def _top_names(self) -> set[str]:
        """The names of the folders on the way to the checkout, as rules know it."""
        return {part for name in self.workspace.spellings(self.real.top) for part in Path(name).parts}

    def _files_of(self, commit: str) -> set[tuple[str, str]]:
        rows = names_in(self.real.git("ls-tree", "-r", "-z", commit)) if commit else []
        return {(path, facts.split()[2]) for facts, _, path in (row.partition("\t") for row in rows)}

    def _is_on_disk(self, entry: TreeEntry) -> bool:
        path = self.real.top / entry.path
        if os.path.realpath(path.parent) != str(path.parent) or not os.path.lexists(path):
            return False
        status = path.lstat()
        data = content_of(self.real.top, entry.path, (status.st_mode, status.st_size), MAX_FILE_BYTES)
        if data is None or path.is_symlink() != (entry.mode == SYMLINK):
            return False
        return self.real.git.text("hash-object", f"--path={entry.path}", "--stdin", given=data) == entry.object_id

    def _is_in_history(self, entry: TreeEntry) -> bool:
        options = ("--all", "--reflog", "--full-history", "-m", "--no-show-signature", "--max-count=1", "--format=%H")
        wanted = (f"--find-object={entry.object_id}", "--", entry.path)
        return bool(self.real.git("--literal-pathspecs", "log", *options, *wanted))


def tips_of(edits: Sequence[GitEdit], real: GitState) -> set[str]:
    """Return the commits that the new values name. Raise a Problem if one names anything else."""
    names = list[str]()
    for edit in edits:
        if not edit.after or edit.name.startswith(INDEX):
            continue
        if edit.name.startswith(FILES):
            names += operations.commits_named(edit.name, edit.after)
        elif edit.name.startswith(STASH):
            names.append(edit.name.removeprefix(STASH))
        else:
            names.append(head_parts(edit.after)[1] if edit.name == HEAD else edit.after)
    revisions = {f"{name}^{{commit}}": name for name in names if name}
    commits = real.resolved(revisions)
    if unknown := revisions.keys() - commits.keys():
        raise Problem(f"It refers to {revisions[min(unknown)]}, which is no commit.", "See git fsck.")
    return set(commits.values())


def _staged(edits: Sequence[GitEdit]) -> Iterator[TreeEntry]:
    for edit in edits:
        if edit.name.startswith(INDEX):
            earlier_modes = tuple(mode for mode, _ in stages_of(edit.before))
            for mode, object_id in stages_of(edit.after):
                yield TreeEntry(edit.name.removeprefix(INDEX), mode, object_id, earlier_modes)
