"""What a session changed, and taking it back, for any view to show."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from inhouse.agent.events import Committed, Edit, Event, StepFinished, StepStarted, ToolFinished, flat
from inhouse.agent.tools.bash import BEYOND_UNDO
from inhouse.agent.workspace.checkpoints.coverage import Coverage
from inhouse.agent.workspace.checkpoints.snapshot import innermost
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.undo.git_changes import described
from inhouse.agent.workspace.undo.patch import is_in_patch, net, patch
from inhouse.agent.workspace.undo.plan import UndoPlan
from inhouse.agent.workspace.undo.report import generated
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.run_view import SHOWN_CHANGES, one_line, some_of
from inhouse.runtime.session import history, session
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.session import Tell

Verdict = Literal["undone", "partly", "nothing", "failed", "stopped"]
OnConflict = Literal["stop", "skip", "overwrite"]
PAST_CONFLICTS = ("skip", "overwrite")
NO_CHANGES = "This conversation has no changes."
UNDONE = {"undone": "Undone.", "partly": "Undone in part.", "failed": "Nothing was undone."}


@dataclass(frozen=True)
class Diff:
    edits: tuple[Edit, ...]
    store: Store
    rebuildable: Collection[str] = ()
    """The environments, caches and build output that changed. They are not among the edits."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The names that files in added folders have in a patch, such as ../lib/a.py."""

    def lines(self) -> Iterator[bytes]:
        """Yield a patch that git apply takes, with --unsafe-paths if it reaches an added folder."""
        return patch((replace(edit, path=self.renamed.get(edit.path, edit.path)) for edit in self.edits), self.store)

    @property
    def remark(self) -> str:
        others = {
            name for name in innermost(edit.path for edit in self.edits) if not is_in_patch(name)
        } - self.renamed.keys()
        if names := sorted(others.union(self.rebuildable)):
            return f"Changed too, but not in the patch: {some_of(names)}"
        return "" if self.edits else "No file changed."


@dataclass(frozen=True)
class Undone:
    verdict: Verdict
    """With "nothing" there was nothing to undo. With "stopped" a conflict kept it from starting."""
    summary: str
    files: tuple[str, ...]
    """These are lines, one about each file."""
    remarks: tuple[str, ...] = ()
    way_back: str = ""
    """The command that undoes the undo, if it changed something."""

    @property
    def is_whole(self) -> bool:
        return self.verdict in ("undone", "nothing")

    @property
    def lines(self) -> list[str]:
        """The whole report, as plain text."""
        return [*self.files, self.summary, *self.remarks]


def settled(paths: Paths, record: SessionRecord, tell: Tell, events: Sequence[Event] = ()) -> Sequence[Event]:
    """Return a session's events, once a step that a kill left open has been finished. Give them if they are at hand."""
    store = session.store_of(paths, record)
    events = events or record.events()
    marks = [event for event in events if isinstance(event, StepStarted | StepFinished)]
    if (marks and isinstance(marks[-1], StepStarted)) or session.lost_steps(store, record.start.session, events):
        with (
            contextlib.suppress(session.FolderBusy),
            session.again(paths, load(paths.settings), tell, record, wait=False) as turn,
            turn.reopened(),
        ):
            return turn.events
    return events


def diff(paths: Paths, record: SessionRecord, tell: Tell, span: str | None = None) -> Diff:
    steps = chosen(history.steps(settled(paths, record, tell)), span)
    return _diff_of(paths, record, steps)


def whole_diff(paths: Paths, turns: Sequence[SessionRecord], tell: Tell) -> Diff | None:
    """Return what a conversation's turns have changed together, or None if no change is in effect."""
    changed = changed_turns(paths, turns, tell)
    steps = sorted((step for _, own in changed for step in own), key=lambda step: step.at)
    return _diff_of(paths, changed[-1][0], steps) if changed else None


def asked_diff(paths: Paths, branch: Branch, tell: Tell, which: str) -> Diff | None:
    """Return what a conversation's /diff shows, if anything. `which` is what was typed after it."""
    if which == "all":
        return whole_diff(paths, branch.with_left(paths), tell)
    if which:
        raise UsageProblem(f"/diff does not take {which!r}.", "Type /diff or /diff all.")
    turn = last_change(paths, branch.turns, tell)
    return diff(paths, turn, tell) if turn else None


def changed_turns(
    paths: Paths, turns: Sequence[SessionRecord], tell: Tell
) -> list[tuple[SessionRecord, list[StepFinished]]]:
    """Return the turns whose changes are in effect, each with its steps. Raise a Problem if one has no checkpoints."""
    changed = []
    for turn in turns:
        events: Sequence[Event] = turn.events()
        if history.is_in_effect(events) or not history.ending(events):
            events = settled(paths, turn, tell, events)
            if history.is_in_effect(events):
                changed.append((turn, history.steps(events)))
    return changed


def _diff_of(paths: Paths, record: SessionRecord, steps: Sequence[StepFinished]) -> Diff:
    store = session.store_of(paths, record)
    edits = [edit for step in steps for edit in step.edits]
    coverage = Coverage(store.load(record.start.checkpoint))
    made = {edit.path: () for edit in edits if edit.after}
    coverage.add_folders(made, made)
    changed = list(net(edits, store))
    folders = {found.folder for edit in changed if (found := coverage.rebuildable(edit.path))}
    others = [edit for edit in changed if not coverage.rebuildable(edit.path)]
    output = tuple(generated(others, Path(record.start.workspace)))
    shown = tuple(edit for edit in others if not edit.path.startswith(output))
    is_in_added = Workspace(Path(record.start.workspace), added=record.added).is_in_added
    files = (edit.path for edit in shown if is_in_added(edit.path) and not edit.path.endswith("/"))
    return Diff(
        shown, store, folders.union(output), {name: os.path.relpath(name, record.start.workspace) for name in files}
    )


def undo(
    paths: Paths,
    record: SessionRecord,
    tell: Tell,
    span: str | None = None,
    on_conflict: str = "stop",
    *,
    everything: bool = False,
) -> Undone:
    """Undo a session, or a span of its steps.

    `on_conflict` is stop, skip or overwrite. With `everything`, the changes not traced to the run go too.
    """
    with session.again(paths, load(paths.settings), tell, record, wait=False) as turn, turn.reopened() as (changes, _):
        finished = [event for event in turn.events if isinstance(event, StepFinished)]
        steps = finished if span is None else chosen(changes.steps, span)
        edits = [edit for step in steps for edit in (*step.edits, *(step.unattributed if everything else ()))]
        git = history.git_changes(turn.events if span is None else steps)
        plan = changes.plan(edits, git, overwrite=on_conflict == "overwrite")
        if (plan.conflicts or plan.git_conflicts) and on_conflict == "stop":
            conflicts = tuple(_listed("Conflict: {} has been changed since", (*plan.git_conflicts, *plan.conflicts)))
            return Undone("stopped", "Nothing was undone, so as to keep those changes.", conflicts)
        count = len(changes.steps)
        numbers = tuple(step.number for step in steps if step.number)
        failures = changes.carry_out("undo", plan, numbers) if plan.targets or plan.git else {}
        now = changes.checkpoints.last
        coverage = changes.checkpoints.coverage
    left = {
        edit.path
        for step in (() if everything else steps)
        for edit in step.unattributed
        if now.version(edit.path) != edit.before and not coverage.rebuildable(edit.path)
    }
    made = changes.steps[count:]
    in_git = described((change for each in made for change in each.git), Path(record.start.workspace))
    step = made[0].number if made and (made[0].edits or in_git) else None
    environments = [found.folder for found in plan.stale if found.is_environment]
    is_whole = not (plan.conflicts or plan.git_conflicts or plan.spared or plan.lost or environments or failures)
    verdicts: dict[tuple[bool, bool], tuple[Verdict, str]] = {
        (True, True): ("undone", UNDONE["undone"]),
        (True, False): ("partly", UNDONE["partly"]),
        (False, True): ("nothing", f"There is nothing to undo in {record.start.session}."),
        (False, False): ("failed", UNDONE["failed"]),
    }
    remarks = list(_remarks(turn.events, plan, changed=bool(step)))
    if left:
        remarks.append(f"Left, since the run was not seen to change them: {some_of(innermost(left))}")
        remarks.append(f"To take those back too, run: inhouse undo {record.start.session} --all")
    files = (*_files(plan, coverage, failures), *map(one_line, in_git))
    way_back = f"inhouse undo {record.start.session} --step {step}" if step else ""
    return Undone(*verdicts[bool(step), is_whole], files, tuple(remarks), way_back)


def last_change(paths: Paths, turns: Sequence[SessionRecord], tell: Tell) -> SessionRecord | None:
    """Return the latest turn whose calls changed something that has not been undone. A killed call counts."""
    for turn in reversed(turns):
        events: Sequence[Event] = turn.events()
        is_settled = turn is not turns[-1] and history.ending(events)
        if not is_settled:
            events = settled(paths, turn, tell, events)
        if any(step.kind == "call" for step in history.steps(events)) and history.is_in_effect(events):
            return turn
    return None


def undo_last(paths: Paths, turns: Sequence[SessionRecord], tell: Tell, how: str) -> Undone:
    """Carry out a conversation's /undo. `how` is what was typed after it."""
    on_conflict = conflict_choice("/undo", how)
    if turns:
        history.last_in(paths, turns[-1].folder)  # A later turn whose log is damaged would be missing among them.
    if not (turn := last_change(paths, turns, tell)):
        return Undone("nothing", NO_CHANGES, ())
    with staying_in(paths, turns):
        undone = undo(paths, turn, tell, None, on_conflict)
    if undone.verdict == "stopped":
        return replace(undone, remarks=("/undo skip undoes the rest, and /undo overwrite undoes these too.",))
    return undone


@contextlib.contextmanager
def staying_in(paths: Paths, turns: Sequence[SessionRecord]) -> Iterator[None]:
    """Keep a fork the folder's last conversation, though the block undoes a turn that it has inherited."""
    try:
        yield
    finally:
        if turns and turns[0].conversation != turns[-1].conversation:
            history.note_last(paths, turns[-1])


def conflict_choice(command: str, how: str) -> str:
    """Return what to do about a conflict, given what was typed after a slash command."""
    if how and how not in PAST_CONFLICTS:
        remedy = f"Type {command}, {command} skip or {command} overwrite."
        raise UsageProblem(f"{command} does not take {how!r}.", remedy)
    return how or "stop"


def chosen(steps: Sequence[StepFinished], span: str | None) -> Sequence[StepFinished]:
    """Return the steps of a span such as 2, 2-4 or 2-, or all without one."""
    if span is None:
        return steps
    if found := re.fullmatch(r"([0-9]{1,9})(-([0-9]{1,9})?)?", span):
        first = last = int(found[1])
        if found[2]:
            last = int(found[3] or len(steps))
        if 1 <= first <= last <= len(steps):
            return steps[first - 1 : last]
    known = {0: "changed no file", 1: "has only step 1"}.get(len(steps), f"has the steps 1 to {len(steps)}")
    raise UsageProblem(f"--step is {span!r}, but the session {known}.", "To list them, run: inhouse diff --list")


def _files(plan: UndoPlan, coverage: Coverage, failures: dict[str, str]) -> Iterator[str]:
    done = innermost(plan.targets.keys() - failures.keys())
    rebuilt = {found.folder for name in done if (found := coverage.rebuildable(name))}
    done = tuple(name for name in done if not coverage.rebuildable(name))
    yield from _listed("Restored {}", [name for name in done if plan.targets[name]])
    yield from _listed("Removed {}", [name for name in done if not plan.targets[name]])
    yield from _listed("Took back the changes in {}", rebuilt)
    yield from _listed("Left {}: it has been changed since", plan.conflicts)
    yield from _listed("Left the repository as it is: {} has been changed since", plan.git_conflicts)
    yield from _listed("Left {}: it may be the only copy", plan.spared)
    yield from _listed("Cannot restore {}: the checkpoints have no copy of it", plan.lost)
    yield from _listed(
        "Cannot restore {}: install its packages again", [found.folder for found in plan.stale if found.is_environment]
    )
    yield from _listed("Cannot restore {}", [f"{name}: {why}" for name, why in failures.items()])


def _remarks(events: Sequence[Event], plan: UndoPlan, *, changed: bool) -> Iterator[str]:
    if output := [found.folder for found in plan.stale if not found.is_environment]:
        yield f"Left for the next build to bring up to date: {some_of(output)}"
    if changed and any(isinstance(event, Committed) and not event.git for event in events):
        yield "The commit stays: only the files have changed."
    for event in flat(events):
        if isinstance(event, ToolFinished) and event.call.name == "bash" and event.output.startswith(BEYOND_UNDO):
            yield f"Run outside the sandbox, and not undone: {one_line(event.call.arguments['command'])}"


def _listed(line: str, names: Collection[str]) -> Iterator[str]:
    for name in sorted(names, key=lambda name: (name.count("/"), name))[:SHOWN_CHANGES]:
        yield line.format(one_line(name))
    if len(names) > SHOWN_CHANGES:
        yield f"  and {len(names) - SHOWN_CHANGES:,} more"
