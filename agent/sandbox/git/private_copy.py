"""The sandbox's copy of one repository's .git, kept in step with the real one.

It has its own refs, index, settings and new objects, and borrows the real objects. Commands may do anything to it.
"""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from inhouse.agent.events import GitChange, GitEdit
from inhouse.agent.sandbox.git import layout, operations
from inhouse.agent.sandbox.git.contents import ContentCheck, tips_of
from inhouse.agent.sandbox.git.objects import ObjectTransfer
from inhouse.agent.sandbox.repositories import Repository
from inhouse.agent.workspace.git.index import INDEX, entries_in
from inhouse.agent.workspace.git.state import FILES, HEAD, INCIDENTAL, ChangedMeanwhile, edits_between
from inhouse.agent.workspace.git.untrusted import FileStamp, UntrustedFolder, stamp_of
from inhouse.hardware.errors import Problem

PUBLISHED_REFS = ("refs/heads/", "refs/tags/", "refs/notes/")
PASSING_REFS = ("refs/bisect/", "refs/rewritten/")
"""An operation makes these for itself, so nobody needs to be told that they stay in the sandbox."""


class PrivateCopy:
    def __init__(self, real: Repository, folder: Path, scratch: Path) -> None:
        """Make an empty copy in `folder`. Commands must not be able to write to `scratch`."""
        real.require_plain()
        self.real = real
        self.identity = real.git_dir.stat().st_ino
        self.folder = UntrustedFolder(folder)
        self.shared = layout.shared_folders(real)
        self._aside = UntrustedFolder(Path(tempfile.mkdtemp(prefix="git-", dir=scratch)))
        self._transfer = ObjectTransfer(self.folder, real, self._aside.path)
        self._forget()

    def _forget(self) -> None:
        """Have the next refresh write everything anew."""
        self._shown = dict[str, str]()
        """The real state, as far as the copy has followed it."""
        self._base = dict[str, str]()
        """The copy's state when it was last in step."""
        self._base_index: dict[str, str] | None = None
        self._fixed = dict[str, str | None]()
        self._stamps = dict[str, FileStamp]()
        self._real_stamps: object = None
        self._index_source: object = None

    @property
    def has_changed(self) -> bool:
        """Whether a command has written to it since it was last in step."""
        return bool(self._stamps) and self._files() != self._stamps

    def refresh(self, objects: Path, hidden: Sequence[Path], *, is_idle: bool) -> None:
        """Bring in what has changed in the real repository. Commands see its objects at `objects`."""
        for name in self._files() if is_idle else ():
            if name.endswith(".lock"):  # A command that was killed has left it.
                self.folder.remove(name)
        stamps = (dict(self._stamps_of_real()), objects, hidden)
        if stamps == self._real_stamps or self.has_changed:
            return
        try:
            self._write(objects, hidden)
        except (Problem, OSError):
            self._forget()
            raise
        self._stamps = self._files()
        self._real_stamps = stamps

    def propose(self, protected: Collection[Path]) -> tuple[GitChange | None, list[str]]:
        """Return what commands have done as a checked change, and the names of what has to stay in the sandbox.

        The change's objects are then in the real repository. Raise a Problem if any of it is not allowed.
        """
        stamps = self._files()
        state = layout.read_state(self.folder, stamps)
        edits = edits_between(self._base, state)
        kept_back = [edit.name for edit in edits if _stays(edit) and not edit.name.startswith(PASSING_REFS)]
        kept_back += self._changed_settings(stamps)
        edits = [*self._for_real([edit for edit in edits if not _stays(edit)]), *self._index_edits(stamps)]
        self._base = state
        self._stamps = stamps
        if all(edit.name in INCIDENTAL for edit in edits):
            return None, kept_back
        if (
            os.path.realpath(self.real.git_dir) != str(self.real.git_dir)
            or self.real.git_dir.stat().st_ino != self.identity
        ):
            raise Problem("The repository has been moved.", "Do that in a command of its own.")
        self.real.require_plain()
        self._transfer.send_new()
        change = GitChange(str(self.real.top), str(self.real.git_dir), state[HEAD], tuple(edits))
        ContentCheck(self.real, self.real.workspace, protected, self.real.hidden_objects()).require_allowed(change)
        return change, kept_back

    def publish(self, change: GitChange) -> None:
        """Make a proposed change in the real repository, or raise a Problem."""
        was_index_shown = self._index_source == self._source_of_index()
        try:
            self.real.apply(change.edits)
        except ChangedMeanwhile as problem:
            commits = sorted(tips_of(change.edits, self.real))
            self.real.keep(commits)
            if not commits:
                raise
            names = " ".join(commit[:12] for commit in commits)
            raise Problem(problem.cause, f"Its commits are kept: {names}") from problem
        for edit in change.edits:
            if edit.after is None:
                self._shown.pop(edit.name, None)
            elif not edit.name.startswith(INDEX):
                self._shown[edit.name] = edit.after
        if was_index_shown:  # The copy has all of that already, and a job may be using it.
            self._index_source = self._source_of_index()

    def discard(self) -> None:
        """Drop what commands have done. The next command gets the real state again."""
        self._forget()

    def _files(self) -> dict[str, FileStamp]:
        return self.folder.files(skipped=("objects", "lfs", "rr-cache", *self.shared))

    def _stamps_of_real(self) -> Iterator[tuple[str, FileStamp]]:
        """Yield stamps that change whenever the real state does. git replaces a file by renaming, in its folder."""
        real = self.real
        tops = {real.git_dir, real.common}
        folders = [str(top) for top in tops]
        for folder in folders:
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                holds_refs = "/refs/" in f"{folder.removeprefix(str(real.common))}/"
                for entry in entries:
                    is_folder = entry.is_dir(follow_symlinks=False)
                    if Path(folder) in tops and entry.name in ("objects", "lfs", *self.shared):
                        continue
                    if is_folder and entry.name != "logs" and Path(folder).parent != real.common / "worktrees":
                        folders.append(entry.path)
                    if is_folder or not holds_refs:
                        with contextlib.suppress(FileNotFoundError):
                            yield entry.path, stamp_of(entry.stat(follow_symlinks=False))

    def _source_of_index(self) -> object:
        index = self.real.git_dir / "index"
        return index.exists() and stamp_of(index.stat())

    def _write(self, objects: Path, hidden: Sequence[Path]) -> None:
        if not self._stamps:
            for name in set(self.folder.names()) - {"objects", "lfs", *self.shared}:
                self.folder.remove(name)
            self.folder.make_folder("refs/heads")
        self.folder.write(layout.ALTERNATES, f"{objects}\n")
        fixed = layout.fixed_files(self.real, hidden)
        for name in {*fixed, *self._fixed}:
            if fixed.get(name) != self._fixed.get(name):
                self.folder.write(name, fixed.get(name))
        has_other_hidden = fixed["info/exclude"] != self._fixed.get("info/exclude")
        self._fixed = fixed
        source = self._source_of_index()
        shown = self.real.read()
        edits = edits_between(self._shown, shown)
        for edit in edits:
            if edit.after is None:
                self._base.pop(edit.name, None)
            else:
                self._base[edit.name] = edit.after
        layout.write_state(self.folder, self._base, edits, self.real)
        self._shown = shown
        if source != self._index_source or has_other_hidden:
            self._write_index(hidden)
            self._index_source = source

    def _write_index(self, hidden: Sequence[Path]) -> None:
        self._base_index = None
        self._aside.remove("base")
        self.folder.remove("index")
        if not (self.real.git_dir / "index").exists():
            return
        source = self.real.index_copy(hidden, self._aside.path) or self.real.git_dir / "index"
        UntrustedFolder(source.parent).copy(source.name, self._aside, "base")
        if any(self.real.git_dir.glob("sharedindex.*")):
            self.real.git.using(GIT_INDEX_FILE=str(self._aside.path / "base"))("update-index", "--no-split-index")
        self._aside.copy("base", self.folder, "index")

    def _index_edits(self, stamps: Mapping[str, FileStamp]) -> list[GitEdit]:
        """Return the changed entries. The file itself never goes back, since git trusts the caches in it."""
        if stamps.get("index") == self._stamps.get("index"):
            return []
        if self._base_index is None:
            self._base_index = entries_in(self.real.git, self._aside.path / "base")
        self._aside.remove("new")
        if "index" in stamps:
            self.folder.copy("index", self._aside, "new")
        before = self._base_index
        self._base_index = entries_in(self.real.git, self._aside.path / "new")
        return edits_between(before, self._base_index)

    def _for_real(self, edits: Sequence[GitEdit]) -> Iterator[GitEdit]:
        """Yield the copy's edits as edits of the real state."""
        for edit in edits:
            after = edit.after
            if after is not None and edit.name.startswith(FILES):
                after = operations.checked(edit.name, after)
                if after is None:
                    continue
            if after != self._shown.get(edit.name):
                yield GitEdit(edit.name, self._shown.get(edit.name), after)

    def _changed_settings(self, stamps: Mapping[str, FileStamp]) -> list[str]:
        touched = (name for name in self._fixed if stamps.get(name) != self._stamps.get(name))
        return [f".git/{name}" for name in touched if self.folder.text(name) != self._fixed[name]]


def _stays(edit: GitEdit) -> bool:
    """Return whether an edit is of a ref that never goes back: a replacement, a remote's, or a symbolic one."""
    is_symbolic = any(value and value.startswith("ref: ") for value in (edit.before, edit.after))
    return edit.name.startswith("refs/") and (is_symbolic or not edit.name.startswith(PUBLISHED_REFS))
