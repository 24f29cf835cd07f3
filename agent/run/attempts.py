"""A run from its start to its last event: its attempts, each from the files as they were at first."""

import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace

from inhouse.agent.context import progress, prompts
from inhouse.agent.context.prompts import Briefing
from inhouse.agent.events import AttemptStarted, Change, Checked, Finished, Instructed, Noticed
from inhouse.agent.extensions.hooks.runner import Halted
from inhouse.agent.extensions.instructions import format_instructions, is_nested_file
from inhouse.agent.run import resumption, side_by_side
from inhouse.agent.run.limits import LimitReached, total_usage
from inhouse.agent.run.state import Run
from inhouse.agent.run.steering import take_messages
from inhouse.agent.run.strategy import Strategies, Strategy
from inhouse.agent.verification.verifier import Ending
from inhouse.hardware.errors import Problem
from inhouse.serving.chat import ContextFull

AttemptLoop = Callable[[Run, Strategy], Awaitable[Ending]]


class Attempts:
    def __init__(self, run: Run, loop: AttemptLoop, only: int | None = None) -> None:
        """`only` is the number of the one attempt to make, in a run that stands beside others."""
        self._run = run
        self._loop = loop
        self._only = only
        self._place = resumption.place(run.events)
        self._count = only - 1 if only else self._place.attempts
        self._at_once = 1 if only else run.spec.attempts_at_once
        self._earlier_jobs = len(run.context.sandbox.jobs)

    async def carry_out(self) -> Finished:
        """Make attempts within the run's time. However that ends, record what changed."""
        run = self._run
        started = time.monotonic()
        ending = Ending("interrupted", "The run was interrupted.")
        try:
            async with run.clock.running():
                await run.verifier.admit_check()
                ending = await self._attempt_all()
                if not run.plan_mode.is_planning:  # The check and the hooks may write files.
                    await run.verifier.close(ending)
        except Halted as halt:
            ending = Ending("declined", str(halt))
        except TimeoutError:
            ending = Ending("limit", str(LimitReached(run.spec.task.limits.seconds, "seconds")))
        except Exception as error:
            ending = Ending("error", str(error))
            raise
        finally:
            with contextlib.suppress(Problem, OSError):  # A full disk must not cost the report.
                run.verifier.remove_copy()
                self._settle_jobs(stop=bool(self._only) or not run.spec.keeps_jobs)
            finished = self._report(ending, time.monotonic() - started)
            run.record(finished)
        return finished

    async def _attempt_all(self) -> Ending:
        run = self._run
        briefing = await self._with_hooks(run.spec.briefing)
        strategies = await run.spec.choose_strategies(run.starting_point(self._place.first_check))
        briefing = self._with_folder_instructions(briefing, strategies)
        upcoming = itertools.islice(strategies.in_order(briefing), self._count, None)
        is_resuming = bool(self._place.opening)
        try:
            while True:
                if is_resuming:
                    strategy = strategies.resumed(briefing, self._place.opening)
                    ending = await self._resume(strategy, strategies)
                    is_resuming = False
                elif kept := await self._several_at_once(briefing, strategies):
                    strategy = strategies.resumed(briefing, self._place.opening)
                    ending = await self._go_on_with(kept, strategy, strategies)
                    upcoming = itertools.islice(strategies.in_order(briefing), self._count, None)
                else:
                    strategy = self._begin(upcoming, strategies)
                    if run.spec.compacts_first and run.view.earlier:
                        await run.client.compact("You asked for a compaction.")
                    ending = await self._loop(run, strategy)
                if final := await self._final(ending, strategies):
                    return final
                await run.client.note(strategy.request(run.view), "failure")
        except LimitReached as limit:
            return Ending("limit", str(limit))
        except ContextFull as full:
            return Ending("limit", f"{full} Nothing more can be dropped: shorten the task, or raise --context.")

    async def _with_hooks(self, briefing: Briefing) -> Briefing:
        """Run the hooks of a run's start, and add what they say to what the model is told."""
        run = self._run
        added = await run.hooks.opening(run.spec.task.text, has_earlier_turns=bool(run.spec.earlier.messages))
        if not added:
            return briefing
        if self._place.opening and self._place.answer is None:  # The attempt that is resumed has its opening already.
            run.record(Noticed(added))
        return replace(briefing, background=(*briefing.background, added))

    def _with_folder_instructions(self, briefing: Briefing, strategies: Strategies) -> Briefing:
        """Add the instructions of the folders that the task is about."""
        instructions = self._run.spec.folder_instructions
        if not instructions:
            return briefing
        if not (instructions.has_rules_for_paths or any(map(is_nested_file, self._run.changes.at_start))):
            return briefing
        texts = instructions.nested(strategies.subjects(), briefing.instructions)
        if not texts:
            return briefing
        self._run.record(Instructed(tuple(texts)))
        return replace(briefing, background=(format_instructions(texts), *briefing.background))

    def _begin(self, upcoming: Iterator[Strategy], strategies: Strategies) -> Strategy:
        """Put the files back, and open the next attempt's conversation."""
        run = self._run
        restored = run.changes.restore()
        if restored:
            run.verifier.forget_result()
        self._count += 1
        strategy = next(upcoming)  # Only now, since a strategy may look at the files.
        *before, task = strategy.opening()
        # Worked examples pose as earlier turns, so a model that is shown any gets the real ones in brief.
        inherited = len(run.spec.earlier.messages) if len(before) == 1 else 0
        recap = "" if inherited else run.client.recap
        parts = [*progress.carried_over(run.events, recap), task.text]
        if run.plan_mode.is_planning:
            parts.append(prompts.PLAN_FIRST)
        images = (*run.spec.task.images, *progress.user_images(run.events))
        opening = (*before, replace(task, text="\n\n".join(parts), images=images))
        run.record(AttemptStarted(self._count, strategies.attempts, opening, restored, inherited=inherited))
        self._prepare_verifier(strategies)
        return strategy

    async def _several_at_once(self, briefing: Briefing, strategies: Strategies) -> side_by_side.KeptAttempt | None:
        """Make the next attempts side by side and keep the best. Return None if they have to be made in turn."""
        run = self._run
        numbers = range(self._count + 1, strategies.attempts + 1)[: self._at_once]
        if len(numbers) < 2:
            return None

        async def make_one(own_run: Run, number: int) -> Finished:
            return await Attempts(own_run, self._loop, only=number).carry_out()

        try:
            kept = await side_by_side.keep_best(run, numbers, briefing, make_one)
        except side_by_side.NotPossible as obstacle:
            run.spec.tell(f"The attempts are made one after another. {obstacle}")
            self._at_once = 1
            return None
        self._place = resumption.place(run.events)
        self._count = self._place.attempts
        return kept

    async def _go_on_with(self, kept: side_by_side.KeptAttempt, strategy: Strategy, strategies: Strategies) -> Ending:
        """Go on in the user's folder with the attempt that was kept. If it had finished, it is verified again there."""
        if kept.end.outcome == "stuck":
            return Ending("stuck", kept.end.reason, kept.end.answer)
        if kept.calls:
            await self._run.executor.execute(kept.calls)
        return await self._resume(strategy, strategies)

    async def _resume(self, strategy: Strategy, strategies: Strategies) -> Ending:
        """Go on with the attempt that was cut short, from its verification if it had got that far."""
        self._prepare_verifier(strategies)
        place = self._place
        ending = None
        has_finished = place.answer is not None or (place.just_changed and strategy.stops_on_pass)
        if has_finished and not await take_messages(self._run):
            ending = await self._run.conclude(strategy, place.answer or "")
        return ending or await self._loop(self._run, strategy)

    def _prepare_verifier(self, strategies: Strategies) -> None:
        timeouts = sum(isinstance(event, Checked) and event.status is None for event in self._run.events)
        self._run.verifier.begin_attempt(strategies.check_seconds(self._count, timeouts))

    async def _final(self, ending: Ending, strategies: Strategies) -> Ending | None:
        """Return how the run ends, or None if there is to be another attempt."""
        run = self._run
        is_last = bool(self._only) or self._count >= strategies.attempts
        if ending.outcome == "done" or run.plan_mode.is_planning or is_last:
            return ending
        result = await run.verifier.check() if run.changes.touched else None
        if result and result.passed:
            return ending  # Work that passes is not thrown away, though the model never said it had finished.
        self._settle_jobs(stop=True)
        if names := run.changes.irreversible():
            why = f"There was no further attempt, since the change to {names[0]!r} cannot be undone safely."
            return replace(ending, reason=f"{ending.reason} {why}")
        return None

    def _settle_jobs(self, *, stop: bool) -> None:
        """Record what background jobs have written. With `stop`, first end those that this run has started."""
        jobs = self._run.context.sandbox.jobs
        if not (self._run.spec.has_own_folder and jobs):
            return
        for job in jobs[self._earlier_jobs :] if stop else ():
            job.stop()
        self._run.changes.catch_up()

    def _report(self, ending: Ending, seconds: float) -> Finished:
        run = self._run
        verdict = run.verifier.verdict
        changes = tuple(map(self._without_secrets, run.changes.report()))
        return Finished(
            ending.outcome,
            ending.reason,
            ending.answer,
            verdict.standing,
            changes,
            self._count,
            total_usage(run.events),
            round(seconds, 1),
            changed_tests=verdict.changed_tests,
            unattributed=run.changes.changed_by_others(),
            set_aside=tuple(str(file.place) for file in run.changes.set_aside),
            git=run.changes.git_report(),
            verified=verdict.summary,
            missing_from_commit=run.verifier.missing_from_commit,
        )

    def _without_secrets(self, change: Change) -> Change:
        context = self._run.context
        if change.diff and context.workspace.may_read(change.path):
            return replace(change, diff=context.guard.masked(change.diff))
        return replace(change, diff="")
