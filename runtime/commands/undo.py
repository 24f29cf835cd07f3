"""inhouse diff and inhouse undo"""

import contextlib
import os
import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace

from inhouse.agent.changes import innermost
from inhouse.agent.events import Committed, Event, StepFinished, StepStarted, ToolFinished
from inhouse.agent.tools.bash import BEYOND_UNDO
from inhouse.agent.undo.patch import net, patch
from inhouse.agent.undo.plan import Plan
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime import history, sitting
from inhouse.runtime.paths import locate
from inhouse.runtime.run_view import DIFF_STYLES, SHOWN_CHANGES, call_text, one_line, some_of
from inhouse.runtime.settings import load
from inhouse.runtime.terminal import Terminal

TITLES = {"call": "a call that was cut short", "check": "the check", "restore": "a new attempt", "undo": "inhouse undo"}


def diff(name: str | None, span: str | None, listed: bool) -> None:
    paths, terminal = locate(), Terminal()
    record = history.find(paths, name)
    store, events = sitting.store_of(paths, record), record.events()
    marks = [event for event in events if isinstance(event, StepStarted | StepFinished)]
    if marks and isinstance(marks[-1], StepStarted):
        with (
            contextlib.suppress(sitting.FolderBusy),
            sitting.again(paths, load(paths.settings), terminal.note, record, wait=False) as turn,
            turn.reopened(),
        ):
            events = tuple(turn.events)
    steps = _chosen(history.steps(events), span)
    if listed:
        titles = _titles(events)
        for step in steps:
            terminal.result(f"{step.number}  {titles[step.number]}", "cyan")
            terminal.result(f"   {some_of(innermost(edit.path for edit in step.edits))}")
        return
    edits = list(net((edit for step in steps for edit in step.edits), store))
    for line in patch(edits, store):
        if sys.stdout.isatty():
            terminal.result(
                text := os.fsdecode(line).removesuffix("\n").removesuffix("\r"), DIFF_STYLES.get(text[:1], "")
            )
        else:
            sys.stdout.buffer.write(line)
    if not edits:
        terminal.note("No file changed.")
    elif folders := [name for name in innermost(edit.path for edit in edits) if name.endswith("/")]:
        terminal.note(f"Folders changed too, which a patch cannot show: {some_of(folders)}", "dim")


def undo(name: str | None, span: str | None, on_conflict: str) -> int:
    paths, terminal = locate(), Terminal()
    record = history.find(paths, name)
    session = record.start.session
    with (
        sitting.again(paths, load(paths.settings), terminal.note, record, wait=False) as turn,
        turn.reopened() as (changes, _),
    ):
        steps = list(_chosen(changes.steps, span))
        plan = changes.plan((edit for step in steps for edit in step.edits), overwrite=on_conflict == "overwrite")
        meant = {edit.path for step in steps if step.kind != "check" for edit in step.edits}
        if plan.conflicts and on_conflict == "stop":
            _list(terminal, "Conflict: {} has been changed since", plan.conflicts)
            terminal.result("Nothing was undone, so as to keep those changes.", "bold red")
            terminal.note("Add --on-conflict skip to undo the rest, or --on-conflict overwrite to undo these too.")
            return 1
        count = len(changes.steps)
        failures = changes.carry_out("undo", plan) if plan.targets else {}
    if output := [name for name in plan.lost if name not in meant]:  # As a build's output is, after most checks.
        terminal.note(f"Not covered, and left as the check made them: {some_of(output)}", "dim")
    is_whole = _report(terminal, replace(plan, lost=tuple(meant.intersection(plan.lost))), failures)
    if len(changes.steps) > count:
        terminal.result("Undone." if is_whole else "Undone in part.", "bold green" if is_whole else "bold yellow")
        terminal.note(f"To take this back, run: inhouse undo {session} --step {len(changes.steps)}", "dim")
        if any(isinstance(event, Committed) for event in turn.events):
            terminal.note("The session's commit stays: undo changes only files.", "dim")
    elif is_whole:
        terminal.result(f"There is nothing to undo in {session}.")
    else:
        terminal.result("Nothing was undone.", "bold red")
    for event in turn.events:
        if isinstance(event, ToolFinished) and event.call.name == "bash" and event.output.startswith(BEYOND_UNDO):
            terminal.note(f"Run outside the sandbox, and not undone: {one_line(event.call.arguments['command'])}")
    return 0 if is_whole else 1


def _report(terminal: Terminal, plan: Plan, failures: dict[str, str]) -> bool:
    """Says whether all was undone."""
    done = innermost(plan.targets.keys() - failures.keys())
    _list(terminal, "Restored {}", [name for name in done if plan.targets[name]])
    _list(terminal, "Removed {}", [name for name in done if not plan.targets[name]])
    _list(terminal, "Left {}: it has been changed since", plan.conflicts)
    _list(terminal, "Left {}: it may be the only copy", plan.spared)
    _list(terminal, "Cannot restore {}: it is ignored by git or too large, so it had no copy", plan.lost)
    _list(terminal, "Cannot restore {}", [f"{name}: {why}" for name, why in failures.items()])
    return not (plan.conflicts or plan.spared or plan.lost or failures)


def _list(terminal: Terminal, line: str, names: Collection[str]) -> None:
    for name in sorted(names, key=lambda name: (name.count("/"), name))[:SHOWN_CHANGES]:
        terminal.result(line.format(one_line(name)))
    if len(names) > SHOWN_CHANGES:
        terminal.result(f"  and {len(names) - SHOWN_CHANGES:,} more")


def _chosen(steps: Sequence[StepFinished], span: str | None) -> Sequence[StepFinished]:
    if span is None:
        return steps
    if found := re.fullmatch(r"([0-9]{1,9})(-([0-9]{1,9})?)?", span):
        first, last = int(found[1]), int(found[3] or (len(steps) if found[2] else found[1]))
        if 1 <= first <= last <= len(steps):
            return steps[first - 1 : last]
    known = f"has the steps 1 to {len(steps)}" if steps[1:] else "has only step 1" if steps else "changed no file"
    raise UsageProblem(f"--step is {span!r}, but the session {known}.", "To list them, run: inhouse diff --list")


def _titles(events: Sequence[Event]) -> dict[int | None, str]:
    titles: dict[int | None, str] = {}
    waiting = None
    for event in events:
        if isinstance(event, StepFinished):
            titles[event.number] = TITLES[event.kind]
            waiting = event.number if event.kind == "call" else waiting
        elif isinstance(event, ToolFinished):
            titles[waiting], waiting = call_text(event.call), None
    return titles
