"""The agent loop: ask the model, run its calls, check the result. It records what happens and knows of no viewer."""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from inhouse.agent.aids import choice, harm
from inhouse.agent.aids.situation import Situation
from inhouse.agent.context import progress, prompts
from inhouse.agent.context.view import view
from inhouse.agent.events import (
    Answered,
    Asked,
    AttemptStarted,
    Change,
    Checked,
    Compacted,
    Discarded,
    Event,
    Finished,
    Hooked,
    Instructed,
    Nested,
    Noticed,
    Outcome,
    Replied,
    ToolFinished,
)
from inhouse.agent.extensions.hooks.lifecycle import LifecycleHooks
from inhouse.agent.extensions.hooks.runner import Halted
from inhouse.agent.extensions.instructions import format_instructions, is_nested_file, touched_paths
from inhouse.agent.extensions.loaded import Extensions, ParentRun
from inhouse.agent.model import Model
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.run import resumption
from inhouse.agent.run.client import ModelClient
from inhouse.agent.run.executor import ToolExecutor
from inhouse.agent.run.limits import LimitReached, StuckDetector, total_usage
from inhouse.agent.run.plan_mode import Exploring
from inhouse.agent.run.strategy import SECOND_TRIES, Review, Strategy
from inhouse.agent.task import TaskSpec
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.files import ToolError
from inhouse.agent.workspace.undo.attribution import CHECK
from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call, ContextFull, Delta, Reply

Watcher = Callable[[Event | Delta], None]
REPLANS = 3
T = TypeVar("T")


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    reason: str = ""
    answer: str = ""


class Loop:
    def __init__(
        self,
        job: TaskSpec,
        model: Model,
        bench: ToolContext,
        changes: Changes,
        watch: Watcher,
        past: Sequence[Event] = (),
        kit: Extensions = Extensions(),  # noqa: B008
    ) -> None:
        """`past` is the log of a session to go on with, in which every call has its result."""
        self._job, self._model, self._changes, self._watch = job, model, changes, watch
        self._user = bench.ask
        self._bench = replace(bench, ask=self._ask_user, conversation=lambda: view(self._events).messages)
        self._events, self._place = list(past), resumption.place(past)
        self._dialogue = ModelClient(job, model, self._events, self._record, lambda: changes.touched, kit.summariser)
        self._kit, self._attendant = kit, LifecycleHooks(kit, self._bench, changes, self._events, self._record)
        self._safeguards = Safeguards(bench.guard, changes, self._ask_user)
        self._caller = ToolExecutor(
            self._bench,
            changes,
            self._safeguards,
            job.limits,
            self._events,
            self._record,
            self._forget_verdict,
            {tool.name: tool for tool in (*job.tools, *job.deferred.tools)},
            kit.hooks,
            dict.fromkeys(kit.nesters, self._nest),
        )
        self._asking = asyncio.Lock()
        self._held: list[Event] | None = None
        """What sub-agents and hooks do while a question is open. Nothing comes between it and its answer."""
        if kit.has_own_folder:
            self._safeguards.attach()
        self._attempts = self._place.attempts
        self._verdict: Checked | None = None
        """The check's result, for as long as nothing can have changed since."""

    async def run(self) -> Finished:
        """However the run ends, its last event says what changed."""
        started, seconds = time.monotonic(), self._job.limits.seconds
        ending = Ending("interrupted", "The run was interrupted.")
        try:
            async with asyncio.timeout(seconds) as self._deadline:
                await self._admit_check()
                ending = await self._attempt_all()
                if ending.outcome != "declined":
                    await self._check()
                if ending.outcome not in ("done", "declined") and not self._attendant.has_objected:
                    await self._stopping(self._attendant.stopping(ending.answer, ending.outcome))
        except Halted as halt:
            ending = Ending("declined", str(halt))
        except TimeoutError:
            ending = Ending("limit", str(LimitReached(seconds, "seconds")))
        except Exception as error:
            ending = Ending("error", str(error))
            raise
        finally:
            with contextlib.suppress(Problem, OSError):  # A full disk must not cost the report.
                self._stop_jobs()
            standing, changes = self._job.standing(self._verdict), tuple(map(self._shown, self._changes.report()))
            finished = Finished(
                ending.outcome,
                ending.reason,
                ending.answer,
                standing,
                changes,
                self._attempts,
                total_usage(self._events),
                round(time.monotonic() - started, 1),
                harm.changed_tests(changes, self._job.check or "") if standing == "passed" else (),
                self._changes.changed_by_others(),
                tuple(str(file.place) for file in self._changes.set_aside),
            )
            self._record(finished)
        return finished

    async def _attempt_all(self) -> Ending:
        place, context = self._place, await self._attendant.opening(self._job)
        job = replace(self._job, background=(*self._job.background, context)) if context else self._job
        if context and place.opening and place.answer is None:
            self._record(Noticed(context))
        aids = job.profile.aids if self._model.constrained else job.profile.aids - choice.NEED_GRAMMAR
        first = (place.first_check or await self._check()) if aids & choice.NEED_FIRST_CHECK else None
        failure = first if first and not first.passed else None
        situation = Situation(job, self._bench.workspace, self._changes, aids, failure)
        self._job = replace(self._job, profile=replace(job.profile, attempts=choice.attempts(situation)))
        instructions = self._kit.instructions
        is_nested = instructions and any(map(is_nested_file, self._changes.at_start))
        if instructions and is_nested and (texts := instructions.nested(situation.subjects, job.instructions)):
            situation = replace(situation, job=replace(job, background=(format_instructions(texts), *job.background)))
            self._record(Instructed(tuple(texts)))
        tactics = itertools.islice(choice.tactics(situation), self._attempts, None)
        resumed = choice.resumed(situation, place.opening) if place.opening else None
        while True:
            try:
                tactic = resumed or self._begin(tactics)
                timeouts = sum(isinstance(event, Checked) and event.status is None for event in self._events)
                self._job = replace(self._job, check_seconds=choice.check_seconds(situation, self._attempts, timeouts))
                ending, resumed = await (self._resume(tactic) if resumed else self._attempt(tactic)), None
                if final := await self._final(ending):
                    return final
                await self._dialogue.note(tactic.request(view(self._events)), "failure")
            except LimitReached as limit:
                return Ending("limit", str(limit))
            except ContextFull as full:
                return Ending("limit", f"{full} Nothing more can be dropped: shorten the task, or raise --context.")

    async def _final(self, ending: Ending) -> Ending | None:
        """None if there is to be another attempt."""
        if ending.outcome == "done" or self._exploring or self._attempts >= self._job.profile.attempts:
            return ending
        if self._changes.touched and (verdict := await self._check()) and verdict.passed:
            return ending  # Work that passes is not thrown away, though the model never said it had finished.
        self._stop_jobs()
        if names := self._changes.irreversible():
            why = f"There was no further attempt, since the change to {names[0]!r} cannot be undone safely."
            return replace(ending, reason=f"{ending.reason} {why}")
        return None

    def _begin(self, tactics: Iterator[Strategy]) -> Strategy:
        restored = self._changes.restore()
        self._attempts += 1
        self._verdict = None if restored else self._verdict
        tactic = next(tactics)
        *before, task = tactic.opening()
        earlier = self._job.earlier[1:] if list(self._job.earlier[:1]) == before else ()
        known = progress.carried_over(self._events, 0 if earlier else self._job.profile.result_characters // 2)
        text = [*known, task.text, *[prompts.PLAN_FIRST] * self._exploring]
        opening = (*before, *earlier, replace(task, text="\n\n".join(text)))
        self._bench.seen.clear()
        self._record(AttemptStarted(self._attempts, self._job.profile.attempts, opening, restored, len(earlier)))
        return tactic

    async def _resume(self, tactic: Strategy) -> Ending:
        if self._place.answer is None and not (self._place.just_changed and tactic.stops_on_pass):
            return await self._attempt(tactic)
        return await self._judge(tactic, self._place.answer or "", 1) or await self._attempt(tactic, failures=1)

    async def _attempt(self, tactic: Strategy, failures: int = 0) -> Ending:
        self._caller.circles = StuckDetector()
        while not self._caller.circles.stuck:
            looking = Exploring(tactic, self._changes.state(), self._bench) if self._exploring else None
            reply, review = await self._ask(looking or tactic)
            if review.objection and not review.calls:
                self._caller.circles.score(wasted=True)
                self._record(Discarded(reply.message, reply.usage, review.objection))
                if review.instead or review.gives_up:
                    break
                self._record(Noticed(review.objection))
                continue
            self._record(Replied(reply.message, reply.usage))
            changed = await self._caller.run(review.calls, review.objection)
            if review.calls and not (changed and tactic.stops_on_pass):
                continue
            failures += not self._exploring
            if ending := await self._judge(tactic, "" if review.calls else reply.message.text, failures):
                return ending
        return Ending(
            "stuck", "The model kept giving replies that were refused, repeated, malformed or without effect."
        )

    async def _judge(self, tactic: Strategy, answer: str, number: int) -> Ending | None:
        """Check for the attempt's `number`th time. None if a failure has gone back to the model."""
        if self._exploring:
            return await self._propose(answer)
        verdict = await self._check()
        reason = "The model found no fix."
        if verdict is None or verdict.passed:
            if verdict := await self._stopping(self._attendant.objection(answer)):
                reason = f"The hook `{verdict.command}` still objects."
            elif (verdict := await self._check()) is None or verdict.passed:
                return Ending("done", answer=answer)
        if number >= self._job.profile.failed_checks or not (notice := tactic.after_failure(verdict)):
            return Ending("check_failed", reason)
        self._record(Noticed(notice))
        return None

    async def _ask(self, tactic: Strategy) -> tuple[Reply, Review]:
        """The next reply that the tactic accepts, or the last of several that it does not."""
        self._changes.checkpoints.scanner.require_root()
        self._instruct()
        request, tries, dialogue = tactic.request(view(self._events)), 0, self._dialogue
        if self._exploring and (planner := self._kit.planner):
            request = replace(request, sampling=planner.profile.sampling, max_tokens=planner.profile.reply_tokens)
            dialogue = dialogue.held_by(planner)
        await dialogue.prepare(request, self._seconds_left)
        while True:
            reply, failing = await dialogue.reply(request), bool(self._verdict and not self._verdict.passed)
            review = tactic.review(request, reply, self._caller.circles, failing)
            if not review.instead or (tries := tries + 1) > SECOND_TRIES:
                return reply, review
            self._record(Discarded(reply.message, reply.usage, review.objection))
            request = review.instead

    def _instruct(self) -> None:
        """Give the instructions of the folders that the last calls have entered."""
        if self._kit.instructions and (paths := set(touched_paths(self._events))):
            known = "\n".join(message.text for message in view(self._events).messages if message.role != "tool")
            if texts := self._kit.instructions.nested(paths, known):
                self._record(Instructed(tuple(texts)))
                self._record(Noticed(format_instructions(texts)))

    async def _stopping(self, hooks: Awaitable[T]) -> T:
        """If they change a file, the check's result is stale."""
        steps = len(self._changes.steps)
        try:
            return await hooks
        finally:
            self._verdict = self._verdict if len(self._changes.steps) == steps else None

    async def _nest(self, call: Call) -> ToolFinished:
        outer = ParentRun(self._job, self._caller, self._kit, self._exploring, self._seconds_left)
        return await self._kit.nesters[call.name](outer, call)

    async def _propose(self, plan: str) -> Ending | None:
        answer = await self._ask_user(Asked("plan", plan))
        if prompts.verdict_text(answer):
            return None
        absent = " Give --yes to approve it unseen, or run inhouse resume in a terminal." * (answer.choice == "absent")
        return Ending("declined", f"The plan was not approved.{absent}", plan)

    async def _ask_user(self, asked: Asked) -> Answered:
        """The run's time stands still meanwhile."""
        if asked.kind == "plan" and not self._exploring and progress.replans(self._events) >= REPLANS:
            return Answered("no", f"A plan can be changed only {REPLANS} times.")
        async with self._asking:
            if refusal := await self._attendant.refusal(asked):
                return refusal
            self._record(asked)
            left, answers = self._seconds_left, list[Answered]()
            self._deadline.reschedule(None)
            self._held = held = list[Event]()
            try:
                answers.append(await self._attendant.asking(self._user, asked))
                self._deadline.reschedule(asyncio.get_running_loop().time() + left)
            finally:
                self._held = None
                for event in (*answers, *held):
                    self._record(event)
        return answers[0]

    @property
    def _seconds_left(self) -> float:
        return (self._deadline.when() or math.inf) - asyncio.get_running_loop().time()

    @property
    def _exploring(self) -> bool:
        return self._job.plans and not progress.plan(self._events)

    def _stop_jobs(self) -> None:
        if not self._kit.has_own_folder:
            return
        for job in self._bench.sandbox.jobs:
            if not job.is_over:
                job.stop()
        if self._bench.sandbox.jobs:
            self._changes.catch_up()

    def _shown(self, change: Change) -> Change:
        may_read = change.diff and self._bench.workspace.may_read(change.path)
        return replace(change, diff=self._bench.guard.masked(change.diff) if may_read else "")

    def _forget_verdict(self) -> None:
        self._verdict = None

    async def _admit_check(self) -> None:
        if self._job.check:
            try:
                await self._safeguards.admit_check(self._job.check)
            except ToolError as refusal:
                raise Halted(str(refusal)) from refusal

    async def _check(self) -> Checked | None:
        while self._job.check and self._verdict is None:
            call, agreed = Call("bash", {"command": self._job.check}, "check"), set(self._safeguards.agreed)
            self._safeguards.detach_packages()
            with self._changes.step("check", CHECK):
                verdict = await self._job.run_check(self._bench)
            note = await self._safeguards.review(call, verdict.output, failed=not verdict.passed)
            if verdict.passed or agreed == self._safeguards.agreed:  # Otherwise it may have failed for lack of that.
                self._verdict = replace(verdict, output=f"{verdict.output}\n{note}".strip())
                self._record(self._verdict)
        return self._verdict

    def _record(self, event: Event | Delta) -> None:
        if self._held is not None and isinstance(event, Nested | Hooked):
            self._held.append(event)
            return
        if not isinstance(event, Delta):
            self._events.append(event)
        if isinstance(event, Compacted):
            self._caller.circles = StuckDetector()  # Reading again what was dropped is no loop.
            self._bench.seen.clear()  # The model no longer has what it read.
        self._watch(event)
