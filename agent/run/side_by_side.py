"""Making several attempts at once, and keeping the best.

The attempt that is kept is merged into the user's folder, and its events are recorded again as the run's own. From
then on it is like any attempt that was cut short: the run goes on with it at once, or when it is resumed.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any

from inhouse.agent.context.prompts import Briefing
from inhouse.agent.context.unfinished_calls import missing_results
from inhouse.agent.events import AttemptStarted, Finished, Noticed
from inhouse.agent.extensions.hooks.runner import Halted
from inhouse.agent.run.limits import share
from inhouse.agent.run.state import Run
from inhouse.agent.run.worktree_attempt import WorktreeAttempt
from inhouse.agent.text.listing import listed
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace.worktrees import Merged
from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call

GRACE_SECONDS = 10
"""Once one attempt is done, the others get half as long again as it took, and at least this long."""
MakeOne = Callable[[Run, int], Coroutine[Any, Any, Finished]]


class NotPossible(Exception):
    """The attempts cannot be made side by side. The message says why."""


@dataclass(frozen=True)
class KeptAttempt:
    end: Finished
    """How it ended in its worktree."""
    calls: tuple[Call, ...]
    """The calls of its last reply that are still to be run."""


async def keep_best(run: Run, numbers: range, briefing: Briefing, make_one: MakeOne) -> KeptAttempt:
    """Make the attempts with these numbers, each in a worktree. The best is kept even if the run is interrupted."""
    if obstacle := _obstacle(run):
        raise NotPossible(obstacle)
    restored = run.changes.restore()
    if restored:
        run.verifier.forget_result()
    sources = await source_files(run.context.sandbox)
    limits = share(run.spec.task.limits, run.events, run.clock.seconds_left, len(numbers))
    spec = replace(
        run.spec, briefing=briefing, task=replace(run.spec.task, limits=replace(limits, seconds=run.clock.seconds_left))
    )
    with contextlib.ExitStack() as stack:
        attempts = []
        try:
            for number in numbers:
                worktree = stack.enter_context(
                    spec.worktrees.new(run.context.workspace, run.changes, sources, for_subagent=False)
                )
                guard = stack.enter_context(contextlib.closing(spec.guard.moved_to(worktree.workspace)))
                attempts.append(WorktreeAttempt(run, replace(spec, guard=guard), worktree, number))
        except (Problem, OSError) as problem:
            raise NotPossible(f"There is no worktree for them: {problem}") from problem
        try:
            await _make_all(attempts, make_one)
        finally:
            kept = _keep(run, attempts, restored)
    if not kept:
        raise NotPossible("None could begin in a worktree.")
    return kept


def _obstacle(run: Run) -> str:
    """Say why attempts in worktrees would not be the same as one in the user's folder, if that is so."""
    sandbox = run.context.sandbox
    grants = sandbox.workspace.policy.sandbox
    if run.spec.task.plans:
        return "They follow a plan that you approve."
    if not sandbox.tier.protects_workspace:
        return "This sandbox cannot keep them apart."
    if grants.network or grants.ports or grants.hosts or grants.write:
        return "They would share the network, ports or paths that your rules grant."
    if sandbox.running_jobs:
        return "They could not reach the background jobs."
    if sandbox.workspace.added:
        return "They would share the folders that you added."
    if uncovered := run.changes.checkpoints.uncovered:
        return f"A worktree would lack {listed(sorted(uncovered))}, which is too large to copy."
    return ""


async def _make_all(attempts: Sequence[WorktreeAttempt], make_one: MakeOne) -> None:
    """Wait until all have ended, or one is done and the others have had their time. Raise Halted if a hook says so."""
    started = time.monotonic()
    tasks = [asyncio.create_task(make_one(attempt.run, attempt.number)) for attempt in attempts]
    pending = set(tasks)
    deadline = None
    try:
        while pending:
            seconds = deadline - time.monotonic() if deadline else None
            ended, pending = await asyncio.wait(pending, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if not ended:
                return
            for task in ended:
                with contextlib.suppress(Problem):  # If it recurs in the attempt that is kept, it ends the run then.
                    task.result()
            for attempt in attempts:
                if attempt.halt:
                    raise Halted(attempt.halt)
                if attempt.end and attempt.end.outcome == "done" and not deadline:
                    deadline = time.monotonic() + max(GRACE_SECONDS, (time.monotonic() - started) / 2)
    finally:
        for task in pending:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _keep(run: Run, attempts: Sequence[WorktreeAttempt], restored: tuple[str, ...]) -> KeptAttempt | None:
    """Merge the best attempt's changes, and make its conversation the run's. Return None if none has begun."""
    ends = {attempt: attempt.end for attempt in attempts if attempt.end and attempt.conversation()}
    if not ends:
        return None
    best = max(ends, key=lambda attempt: merit(ends[attempt], needs_folder=attempt.needs_folder))
    merged = best.worktree.merge()
    run.verifier.forget_result()
    start, *rest = best.conversation()
    assert isinstance(start, AttemptStarted)
    beside = tuple(attempt.number for attempt in attempts if attempt is not best)
    for event in [replace(start, restored=restored, kept_from=best.id, beside=beside), *rest]:
        run.record(event)
    owed = missing_results(best.run.events)
    notice = _what_is_missing(merged)
    if not notice and not any(result.changed for result in owed):
        return KeptAttempt(ends[best], tuple(result.call for result in owed))
    for result in owed:
        run.record(result)
    if notice:
        run.record(Noticed(notice))
    return KeptAttempt(ends[best], ())


def merit(end: Finished, *, needs_folder: bool) -> tuple[int, ...]:
    """Return what attempts are compared by, the most important first. The greatest is the best."""
    is_done = end.outcome == "done"
    has_passed = end.check == "passed"
    is_unfinished = end.outcome in ("limit", "interrupted", "declined")
    changed_lines = sum(line.startswith(("+", "-")) for change in end.changes for line in change.diff.splitlines())
    return (
        is_done and has_passed,
        needs_folder,
        is_done,
        has_passed,
        is_unfinished,
        bool(end.changes),
        not end.changed_tests,
        -changed_lines if is_done else changed_lines,
    )


def _what_is_missing(merged: Merged) -> str:
    """Return what the model is told of changes that could not be merged, if there are any."""
    if merged.conflicts:
        return f"[All your changes were undone, since the user changed {listed(merged.conflicts)}. Make them again.]"
    if merged.left:
        return f"[Your changes to {listed(merged.left)} were undone. Make them again.]"
    return ""
