"""Running checks: in the workspace as it is, or in a copy with the files as they were."""

import contextlib
import functools
from collections.abc import Mapping

from inhouse.agent.events import Version
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.verification.copies import ScratchCopy, Tree, tree_of
from inhouse.agent.verification.evidence.sorting import TextChange
from inhouse.agent.verification.trial import Trial, run_trial
from inhouse.agent.workspace.checkpoints.snapshot import Snapshot, folders_of
from inhouse.agent.workspace.undo.attribution import CHECK, FOUND_CHECK

KnownTrials = dict[tuple[str, int], Trial]
"""A conversation's results by command and state of the files. How one turn ended is how the next begins."""
MOST_KNOWN = 32
TEXT_BYTES = 4 * 2**20
FILE_MODE = 0o100644
FILES_A_SECOND = 2000
"""About how fast a copy is made."""
LEAST_PATIENCE = 120
SLOWER_IN_A_COPY = 5
"""A copy may have to build much that the workspace has built already."""


class CheckRunner:
    def __init__(self, safeguards: Safeguards, known: KnownTrials, *, is_given: bool) -> None:
        """`is_given` says that the check is the user's own, and not one that was found."""
        self._safeguards = safeguards
        self._guard = safeguards.guard
        self.changes = safeguards.changes
        self._checkpoints = self.changes.checkpoints
        self._known = known
        self.is_given = is_given
        self._in_copy: KnownTrials = {}
        self._stack = contextlib.ExitStack()
        self._copy: ScratchCopy | None = None

    def close(self) -> None:
        self._stack.close()
        self._copy = None

    async def run(self, command: str, seconds: float) -> Trial:
        """Run a check in the workspace. What a found check changes there is taken back."""
        self._safeguards.detach_packages()
        state = self._state(self.tree(), self._checkpoints.last)
        with self.changes.step("check", CHECK if self.is_given else FOUND_CHECK, is_caught_up=True):
            trial = await run_trial(self._guard.sandbox, command, seconds, past_failures=not self.is_given)
        self._known[command, state] = trial
        while len(self._known) > MOST_KNOWN:
            del self._known[next(iter(self._known))]
        return trial

    def known_baseline(self, command: str) -> Trial | None:
        """Return the result from before the run's changes, if the check has run in the workspace as it was then."""
        return self._known.get((command, self._state(self._tree_before(), self._checkpoints.start)))

    async def baseline(self, command: str, seconds: float) -> Trial:
        """Return the check's result without the run's changes."""
        return self.known_baseline(command) or await self.run_on(self._tree_before(), command, seconds)

    async def run_on(self, tree: Tree, command: str, seconds: float) -> Trial:
        """Run a check in a copy that holds `tree`, unless that has been done."""
        key = (command, self._state(tree, self._checkpoints.last))
        if key not in self._in_copy:
            if self._copy:
                self._copy.fill(tree)
            else:
                self._copy = ScratchCopy(self._guard, self._checkpoints, tree, self._stack)
            self._in_copy[key] = await run_trial(self._copy.sandbox, command, seconds, past_failures=not self.is_given)
        return self._in_copy[key]

    async def works_in_copy(self, now: Trial, seconds: float) -> bool:
        """Return whether a copy gives the workspace's own result. A check may need what it lacks, such as .git."""
        copied = await self.run_on(self.tree(), now.command, seconds)
        return copied.agrees_with(now)

    @property
    def copy_seconds(self) -> float:
        return len(self._checkpoints.last.blobs) / FILES_A_SECOND

    def tree(self) -> dict[str, Version]:
        return tree_of(self._checkpoints.last, self._checkpoints)

    def tree_with(self, contents: Mapping[str, bytes | None]) -> Tree:
        """Return the files as they are, but with these contents, or without a file that has None."""
        tree = self.tree()
        for name, data in contents.items():
            version = self._checkpoints.start.version(name) or tree.get(name)
            tree.pop(name, None)
            if data is not None:
                tree[name] = Version(version.mode if version else FILE_MODE, self._checkpoints.store.add(data))
        return _with_folders(tree, self.tree())

    def tree_without(self, names: set[str], tree: Tree) -> Tree:
        """Return a tree in which the named files are as they were at the start."""
        start = self._tree_at_start
        kept = {name: version for name, version in tree.items() if name not in names}
        return _with_folders(kept | {name: start[name] for name in names if name in start}, start)

    def text_changes(self) -> list[TextChange]:
        """Return the files that calls have changed. The id of a large file's content stands for its text."""
        start = self._tree_at_start
        now = self.tree()
        names = [name for name in self._edited("call") if start.get(name) != now.get(name) and not name.endswith("/")]
        blobs = [tree[name].blob for name in names for tree in (start, now) if name in tree]
        store = self._checkpoints.store
        small = list(store.at_most(blobs, TEXT_BYTES))
        texts = dict(zip(small, (data.decode(errors="surrogateescape") for data in store.contents(small)), strict=True))

        def text(version: Version | None) -> str | None:
            return texts.get(version.blob, version.blob) if version else None

        return [TextChange(name, text(start.get(name)), text(now.get(name))) for name in sorted(names)]

    def text_at_start(self, name: str) -> str:
        version = self._tree_at_start.get(name)
        if not (version and version.blob):
            return ""
        (data,) = self._checkpoints.store.contents([version.blob])
        return data.decode(errors="replace")

    @property
    def has_changed_packages(self) -> bool:
        """Whether calls have changed installed packages. A copy borrows those as they are now."""
        coverage = self._checkpoints.coverage
        start = self._checkpoints.start
        names = (name for name in self._edited("call") if "cache" not in name and ".vite" not in name)
        folders = filter(None, map(coverage.rebuildable_around, names))
        return any(found.is_environment and found.folder in start.stamps for found in folders)

    @property
    def changed_in_added(self) -> list[str]:
        """The files that calls have changed in added folders. A copy borrows those too as they are now."""
        return sorted(filter(self._checkpoints.workspace.is_in_added, self.changes.touched))

    @functools.cached_property
    def _tree_at_start(self) -> Tree:
        return tree_of(self._checkpoints.start, self._checkpoints)

    def _tree_before(self) -> Tree:
        """Return the files without the run's changes. What the user has changed meanwhile stays."""
        return self.tree_without(self._edited("call", "check"), self.tree())

    def _edited(self, *kinds: str) -> set[str]:
        return {edit.path for step in self.changes.steps if step.kind in kinds for edit in step.edits}

    def _state(self, tree: Tree, snapshot: Snapshot) -> int:
        """Return a hash of a tree, and of a snapshot's installed packages and added folders."""
        is_installed = self._checkpoints.coverage.is_environment
        packages = frozenset(item for item in snapshot.stamps.items() if is_installed(item[0]))
        added = filter(self._checkpoints.workspace.is_in_added, snapshot.stamps)
        sources = frozenset(
            (name, snapshot.version(name)) for name in added if not self._checkpoints.coverage.rebuildable(name)
        )
        return hash((frozenset(tree.items()), packages, sources))


def _with_folders(tree: dict[str, Version], known: Tree) -> Tree:
    """Add the folders that a tree's files are in."""
    for folder in {folder for name in tree for folder in folders_of(name)} - tree.keys():
        tree[folder] = known.get(folder, Version(0o40755))
    return tree


def patience(now: Trial, limit: float) -> float:
    """Return how long to wait for a check on other versions of the files, where it may never end."""
    return min(limit, LEAST_PATIENCE + SLOWER_IN_A_COPY * now.seconds)
