"""Working out a commit that holds some edits and none of the user's own work, also where a file has both."""

import os
import stat
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from inhouse.agent.events import Edit, Version
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.git.command import Git
from inhouse.agent.workspace.git.commit import as_stored, committed_with_crlf
from inhouse.agent.workspace.undo.patch import git_mode
from inhouse.agent.workspace.undo.plan import Conflict, chains, rewound
from inhouse.hardware.errors import Problem

Entries = Mapping[str, Version | None]
"""Files by their names from the top of the checkout, with None for one that is deleted."""
BY_HAND = "Commit that file yourself, and then try again for the rest."


@dataclass
class PartialCommit:
    committed: dict[str, Version | None] = field(default_factory=dict)
    """How the commit differs from HEAD."""
    staged: dict[str, Version | None] = field(default_factory=dict)
    """What the index then has for those files: the same, but with what the user had staged."""
    shared: list[str] = field(default_factory=list)
    """Those of the files that keep uncommitted changes of the user's."""
    untracked: list[str] = field(default_factory=list)
    """The user's own files that were edited, but that git does not have yet. They are left out."""


def partial_commit(git: Git, store: Store, edits: Sequence[Edit], head: Entries, index: Entries) -> PartialCommit:
    """Apply edits from the checkpoints to HEAD and to the index. This only adds objects to the repository."""
    by_name = defaultdict[str, list[Edit]](list)
    for edit in edits:
        by_name[edit.path].append(edit)
    unconverted = committed_with_crlf(git, [name for name in by_name if name in head])
    empty = git.text("hash-object", "--stdin")
    found = PartialCommit()
    for name, own in sorted(by_name.items()):
        file = _File(git, store, name, name in unconverted)
        old = head.get(name)
        present = file.on_disk()
        if _blob(present) == _blob(old) and all(_keeps_mode(edit) for edit in own):  # It is committed or reverted.
            continue
        try:
            new = file.applied(own, old)
            is_intent_to_add = old is None and _blob(index.get(name)) == empty
            staged = new if is_intent_to_add or index.get(name) in (old, new) else file.applied(own, index.get(name))
        except Conflict:
            if old is None and own[0].before:
                found.untracked.append(name)
                continue
            cause = f"Nothing was committed: in {name}, the agent's changes cannot be told apart from yours."
            raise Problem(cause, BY_HAND) from None
        if new != old:
            found.committed[name] = new
            found.staged[name] = staged
            if _blob(present) != _blob(new):
                found.shared.append(name)
    return found


def merged(git: Git, store: Store, ours: str, base: str, theirs: str) -> str | None:
    """Merge three of the repository's blobs into a new one. Return None if their changes overlap."""
    if not (result := store.merge(*map(store.add, git.contents([ours, base, theirs])))):
        return None
    (data,) = store.contents([result])
    return as_stored(git, "", data, "-w", is_raw=True)


@dataclass
class _File:
    git: Git
    store: Store
    name: str
    is_unconverted: bool
    _converted: dict[str, str] = field(default_factory=dict)

    def on_disk(self) -> Version | None:
        path = self.git.folder / self.name
        if not (path.is_symlink() or path.is_file()):
            return None
        data = os.readlink(os.fsencode(path)) if path.is_symlink() else path.read_bytes()  # noqa: PTH115
        return Version(0, as_stored(self.git, self.name, data, is_raw=self.is_unconverted or path.is_symlink()))

    def applied(self, edits: Sequence[Edit], base: Version | None) -> Version | None:
        """Return `base` with the edits that it does not have yet, or raise Conflict."""
        for edit in chains(self._after(edits, base)).get(self.name, ()):
            before, after = self._in_git(edit.before), self._in_git(edit.after)
            if base and before and _blob(base) == _blob(before):  # Some file systems make every file executable.
                base = Version(base.mode, after.blob) if after and _keeps_mode(edit) else after
            else:  # Applying an edit is taking back its opposite.
                base = rewound(base, [Edit(self.name, after, before)], self._merge)
        return base

    def _after(self, edits: Sequence[Edit], base: Version | None) -> Sequence[Edit]:
        """Leave out the edits that led to `base`, as when someone has committed midway.

        A file that began with the user's own changes also gets there by git stash, so it keeps all its edits.
        """
        first = self._in_git(edits[0].before)
        if first == base:
            return edits
        for index, edit in enumerate(edits):
            if base in (self._in_git(edit.before), self._in_git(edit.after)):
                if first and not self._was_committed(first):
                    break
                return edits[index:] if self._in_git(edit.before) == base else edits[index + 1 :]
        return edits

    def _was_committed(self, version: Version) -> bool:
        search = ("-1", "--no-show-signature", "--format=%H", f"--find-object={version.blob}", "--branches", "HEAD")
        return bool(self.git.attempt("--literal-pathspecs", "log", *search, "--", self.name).stdout)

    def _merge(self, ours: str, base: str, theirs: str) -> str | None:
        return merged(self.git, self.store, ours, base, theirs)

    def _in_git(self, version: Version | None) -> Version | None:
        """Store a version from the checkpoints in the repository, as git add would."""
        if version is None:
            return None
        if not version.blob:
            raise Problem(f"Nothing was committed: the checkpoints have no copy of {self.name}.", BY_HAND)
        if version.blob not in self._converted:
            (data,) = self.store.contents([version.blob])
            is_raw = self.is_unconverted or stat.S_ISLNK(version.mode)
            self._converted[version.blob] = as_stored(self.git, self.name, data, "-w", is_raw=is_raw)
        return Version(git_mode(version), self._converted[version.blob])


def _blob(version: Version | None) -> str | None:
    return version.blob if version else None


def _keeps_mode(edit: Edit) -> bool:
    return not (edit.before and edit.after) or git_mode(edit.before) == git_mode(edit.after)
