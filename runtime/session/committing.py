"""/commit: a draft of the commit of a conversation's changes, and making it once the user has agreed."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.agent.events import Committed, Edit, StepFinished, Version
from inhouse.agent.secrets.masks import MASK
from inhouse.agent.workspace.checkpoints.snapshot import innermost, is_granted
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.git import commit as git_commit
from inhouse.agent.workspace.git import repository
from inhouse.agent.workspace.git.command import Git
from inhouse.agent.workspace.git.partial_commit import PartialCommit, partial_commit
from inhouse.agent.workspace.git.user_commit import as_user, commit_as_user
from inhouse.agent.workspace.undo.patch import is_in_patch
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.run_view import SHOWN_CHANGES, one_line, some_of
from inhouse.runtime.session import commit_writing, history, session, undoing
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.masked_diff import masked_diff

ABOUT = "Commit the conversation's changes, with a message that you see first"
NOTHING = "There is nothing to commit."
HOOKS = "Once you agree, git runs your hooks, outside the sandbox."
REFUSED = "Nothing was committed."


class DraftOutdated(Problem):
    pass


@dataclass(frozen=True)
class CommitDraft:
    message: str
    branch: str
    files: tuple[str, ...]
    """A line about each file."""
    notes: tuple[str, ...]
    """What is left out, and what else the user should know before they agree."""
    patch: str
    """The changes, with secrets masked."""
    fingerprint: str
    """This stands for the parent and the contents, so that only what was shown is committed."""


async def draft(conversation: Conversation, message: str) -> CommitDraft:
    """Work out the commit, and have the model write its message unless one is given. No hook or filter runs."""
    paths = conversation.paths
    turns = conversation.branch().with_left(paths)
    pending = _pending(paths, turns)
    patch, _ = masked_diff(paths, turns[-1], pending.diff())
    files = pending.files()
    notes = list(pending.notes)
    if any(line.startswith("+") and MASK.search(line) for line in patch.split("\n")):
        notes.append("The changes seem to hold a secret. It is masked here, but would be committed as it is.")
    if not message.strip():
        async with conversation.actor() as actor:
            subjects = conversation.masks.masked(pending.subjects())
            tasks = [conversation.masks.masked_prose(task) for task in pending.tasks]
            message = await commit_writing.message(actor, tasks, subjects, files, patch)
    return CommitDraft(message.strip(), pending.branch, files, (*notes, HOOKS), patch, pending.fingerprint)


def commit(paths: Paths, branch: Branch, fingerprint: str, message: str, *, at_terminal: bool = False) -> str:
    """Make the commit that a draft has shown, and return what to tell the user. This blocks."""
    if not message.strip() or "\0" in message:
        raise UsageProblem("Nothing was committed: the message is empty, or is not text.", "Write one.")
    turns = branch.with_left(paths)
    pending = _pending(paths, turns)
    if pending.fingerprint != fingerprint:
        raise DraftOutdated("Nothing was committed: the files or the branch have changed.", "Type /commit again.")
    git = pending.git
    with session.again(paths, load(paths.settings), lambda _: None, turns[-1], wait=False) as turn:
        partial = pending.with_filters()
        by_hooks = commit_as_user(git, pending.store, partial, message, at_terminal=at_terminal)
        made = Committed(repository.head_of(git), git.text("symbolic-ref", "--quiet", "--short", "HEAD", fine=(0, 1)))
        with turn.recording(lambda _: None, pending.store) as record:
            record(made)
    report = f"Committed {made.commit[:12]} to {pending.branch}."
    return f"{report}\nA hook changed what was committed of: {some_of(by_hooks)}" if by_hooks else report


@dataclass(frozen=True)
class _Pending:
    """What a conversation has changed that is not committed yet."""

    git: Git
    store: Store
    folder: Path
    """The workspace, from the top of the checkout."""
    parent: str
    branch: str
    head: dict[str, Version]
    partial: PartialCommit
    filtered: list[Edit]
    """The edits to files with a filter, such as Git LFS. What git makes of them is known only once that may run."""
    tasks: list[str]
    notes: list[str]

    @property
    def fingerprint(self) -> str:
        facts = (self.parent, self.branch, self.partial.committed, self.filtered)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def files(self) -> tuple[str, ...]:
        entries = self.partial.committed | {edit.path: edit.after for edit in self.filtered}
        lines = []
        for name, entry in sorted(entries.items())[:SHOWN_CHANGES]:
            verb = "Modified" if name in self.head else "Added"
            lines.append(f"{verb if entry else 'Deleted'} {one_line(name)}")
        if len(entries) > SHOWN_CHANGES:
            lines.append(f"and {len(entries) - SHOWN_CHANGES:,} more")
        return tuple(lines)

    def diff(self) -> undoing.Diff:
        """Return the commit's changes, with their contents copied to the checkpoints' store."""
        sides = (side for name, entry in self.partial.committed.items() for side in (self.head.get(name), entry))
        missing = self.store.missing(side.blob for side in sides if side)

        def copied(entry: Version | None) -> Version | None:
            if entry and entry.blob in missing:
                return replace(entry, blob=self.store.add(*self.git.contents([entry.blob])))
            return entry

        edits = (
            Edit(str(Path(name).relative_to(self.folder)), copied(self.head.get(name)), copied(entry))
            for name, entry in self.partial.committed.items()
        )
        return undoing.Diff(tuple(edits), self.store)

    def subjects(self) -> str:
        """Return the subjects of the latest commits."""
        return self.git.text("log", "-8", "--no-show-signature", "--format=%s") if self.parent else ""

    def with_filters(self) -> PartialCommit:
        """Run the filters, and return the whole commit."""
        more = partial_commit(as_user(self.git), self.store, self.filtered, self.head, repository.index_of(self.git))
        return PartialCommit(self.partial.committed | more.committed, self.partial.staged | more.staged)


def _pending(paths: Paths, turns: Sequence[SessionRecord]) -> _Pending:
    """Work out what is to be committed. Raise a Problem if nothing is, or it cannot be."""
    if not turns:
        raise UsageProblem(NOTHING, undoing.NO_CHANGES)
    root = Path(turns[-1].start.workspace)
    checkout = repository.find(root, commits=True, purpose="/commit")
    git = repository.git_for(checkout, root)
    if git_commit.is_unfinished(checkout) or git("ls-files", "--unmerged"):
        raise Problem(
            "Nothing can be committed: a merge, rebase or the like is under way.", "Finish or abort it first."
        )
    notes = list[str]()
    whole = undoing.whole_diff(paths, turns, notes.append)
    steps, tasks = _since_last_commit(git, turns)
    store = session.store_of(paths, turns[-1])
    parent = repository.head_of(git)
    head = repository.files_of(git, parent)
    folder = root.relative_to(checkout.top)

    edits = _work_in(steps, folder, head, tuple(whole.rebuildable) if whole else ())
    left_out = _left_out(git, workspace_here(paths, root), head, {edit.path for edit in edits})
    excluded = set[str]().union(*left_out.values())
    edits = [edit for edit in edits if edit.path not in excluded]
    filters = git_commit.filters_of(git, {edit.path for edit in edits})
    plain = [edit for edit in edits if edit.path not in filters]
    partial = partial_commit(git, store, plain, head, repository.index_of(git))

    left_out["they are your own files, which git does not have yet"] = set(partial.untracked)
    elsewhere = (edit.path for edit in (whole.edits if whole else ()) if is_granted(edit.path))
    left_out["they are outside this folder"] = set(innermost(elsewhere))
    notes += [f"Left out, since {why}: {some_of(sorted(found))}" for why, found in left_out.items() if found]
    if not (partial.committed or filters):
        raise UsageProblem(NOTHING, " ".join(notes) or "This conversation has no changes that are not committed.")
    if partial.shared:
        notes.append(f"Your own changes to these stay uncommitted: {some_of(partial.shared)}")
    branch = checkout.head.removeprefix("refs/heads/") if checkout.head.startswith("refs/") else "a detached HEAD"
    filtered = [edit for edit in edits if edit.path in filters]
    return _Pending(git, store, folder, parent, branch, head, partial, filtered, tasks, notes)


def _work_in(steps: Sequence[StepFinished], folder: Path, head: Collection[str], built: tuple[str, ...]) -> list[Edit]:
    """Return the steps' edits, named from the checkout's top, less new files of checks and in `built` folders."""
    by_calls = {edit.path for step in steps if step.kind != "check" for edit in step.edits}
    edits = []
    for edit in (edit for step in steps for edit in step.edits if is_in_patch(edit.path)):
        name = str(folder / edit.path)
        if name in head or (edit.path in by_calls and not edit.path.startswith(built)):
            edits.append(replace(edit, path=name))
    return edits


def _left_out(git: Git, workspace: Workspace, head: dict[str, Version], names: set[str]) -> dict[str, set[str]]:
    """Return the files that must not be committed, by the reason."""
    hidden = {name for name in names if workspace.restriction(git.folder / name).decision != "allow"}
    foreign = {name for name in names if git_commit.is_in_another_repository(git, head, name)}
    ignored = git_commit.ignored_among(git, names.difference(head, hidden, foreign))
    return {"the rules hide them": hidden, "they are in another repository": foreign, "git ignores them": ignored}


def _since_last_commit(git: Git, turns: Sequence[SessionRecord]) -> tuple[list[StepFinished], list[str]]:
    """Return the steps since the conversation's last commit that HEAD still has, and their tasks unless undone."""
    steps: list[tuple[StepFinished, str]] = []
    for turn in turns:
        events = turn.events()
        task = turn.start.task if history.is_in_effect(events) else ""
        steps += [(step, task) for step in history.steps(events)]
        for made in (event for event in events if isinstance(event, Committed)):
            if not git.attempt("merge-base", "--is-ancestor", made.commit, "HEAD").returncode:
                steps = [(step, task) for step, task in steps if step.at > made.at]
    steps.sort(key=lambda pair: pair[0].at)
    return [step for step, _ in steps], list(dict.fromkeys(task for _, task in steps if task))
