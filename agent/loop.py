"""The agent loop: ask the model, run its calls, check the result. It records what happens and knows of no viewer."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from inhouse.agent import resumption, tools
from inhouse.agent.aids import coach
from inhouse.agent.aids.situation import Situation
from inhouse.agent.aids.tactic import SECOND_TRIES, Review, Tactic
from inhouse.agent.changes import Changes
from inhouse.agent.conversation import trimmed, view
from inhouse.agent.events import (
    AttemptStarted,
    Checked,
    Discarded,
    Event,
    Finished,
    Noticed,
    Outcome,
    Replied,
    ToolFinished,
    Trimmed,
)
from inhouse.agent.job import Job
from inhouse.agent.limits import REPEATED, Circles, LimitReached, allow_call, tokens_left, total_usage
from inhouse.agent.model import Model
from inhouse.agent.tools.bench import Bench
from inhouse.serving.chat import Call, ContextFull, Delta, Reply, Request

Watcher = Callable[[Event | Delta], None]


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    reason: str = ""
    answer: str = ""


class Loop:
    def __init__(
        self, job: Job, model: Model, bench: Bench, changes: Changes, watch: Watcher, past: Sequence[Event] = ()
    ) -> None:
        """`past` is the log of a session to go on with, in which every call has its result."""
        self._job, self._model, self._bench, self._changes, self._watch = job, model, bench, changes, watch
        self._events, self._place = list(past), resumption.place(past)
        self._circles = Circles()
        self._attempts = self._place.attempts
        self._verdict: Checked | None = None
        """The check's result, for as long as nothing can have changed since."""

    async def run(self) -> Finished:
        """However the run ends, its last event says what changed."""
        started, seconds = time.monotonic(), self._job.limits.seconds
        ending = Ending("interrupted", "The run was interrupted.")
        try:
            async with asyncio.timeout(seconds):
                ending = await self._attempt_all()
                await self._check()
        except TimeoutError:
            ending = Ending("limit", str(LimitReached(seconds, "seconds")))
        except Exception as error:
            ending = Ending("error", str(error))
            raise
        finally:
            finished = Finished(
                ending.outcome,
                ending.reason,
                ending.answer,
                self._job.standing(self._verdict),
                self._changes.report(),
                self._attempts,
                total_usage(self._events),
                round(time.monotonic() - started, 1),
            )
            self._record(finished)
        return finished

    async def _attempt_all(self) -> Ending:
        job, place = self._job, self._place
        aids = job.profile.aids if self._model.constrained else job.profile.aids - coach.NEED_GRAMMAR
        first = (place.first_check or await self._check()) if aids & coach.NEED_FIRST_CHECK else None
        failure = first if first and not first.passed else None
        situation = Situation(job, self._bench.workspace, self._changes, aids, failure)
        tactics = itertools.islice(coach.tactics(situation), self._attempts, None)
        resumed = coach.resumed(situation, place.opening) if place.opening else None
        while True:
            try:
                ending = await (self._resume(resumed) if resumed else self._attempt(self._begin(tactics)))
                resumed = None
            except LimitReached as limit:
                return Ending("limit", str(limit))
            except ContextFull as full:
                return Ending("limit", f"{full} Nothing more can be trimmed: shorten the task, or raise --context.")
            if ending.outcome == "done" or self._attempts >= job.profile.attempts:
                return ending
            if self._changes.touched and (verdict := await self._check()) and verdict.passed:
                return ending  # Work that passes is not thrown away, though the model never said it had finished.
            if names := self._changes.irreversible():
                why = f"There was no further attempt, since the change to {names[0]!r} cannot be undone safely."
                return replace(ending, reason=f"{ending.reason} {why}")

    def _begin(self, tactics: Iterator[Tactic]) -> Tactic:
        restored = self._changes.restore()
        self._attempts += 1
        self._verdict = None if restored else self._verdict
        tactic = next(tactics)
        self._record(AttemptStarted(self._attempts, self._job.profile.attempts, tactic.opening(), restored))
        return tactic

    async def _resume(self, tactic: Tactic) -> Ending:
        if self._place.answer is None and not (self._place.just_changed and tactic.stops_on_pass):
            return await self._attempt(tactic)
        return await self._judge(tactic, self._place.answer or "", 1) or await self._attempt(tactic, failures=1)

    async def _attempt(self, tactic: Tactic, failures: int = 0) -> Ending:
        self._circles = Circles()
        while not self._circles.stuck:
            reply, review = await self._ask(tactic)
            if review.objection and not review.calls:
                self._circles.score(wasted=True)
                self._record(Discarded(reply.message, reply.usage, review.objection))
                if review.instead or review.gives_up:
                    break
                self._record(Noticed(review.objection))
                continue
            self._record(Replied(reply.message, reply.usage))
            changed = [await self._call(call, review.objection) for call in review.calls]
            if review.calls and not (any(changed) and tactic.stops_on_pass):
                continue
            failures += 1
            if ending := await self._judge(tactic, "" if review.calls else reply.message.text, failures):
                return ending
        return Ending("stuck", "The model kept giving replies that were repeated, malformed or without effect.")

    async def _judge(self, tactic: Tactic, answer: str, number: int) -> Ending | None:
        """Check for the attempt's `number`th time. None if a failure has gone back to the model."""
        verdict = await self._check()
        if verdict is None or verdict.passed:
            return Ending("done", answer=answer)
        if number >= self._job.profile.failed_checks or not (notice := tactic.after_failure(verdict)):
            return Ending("check_failed", "The model found no fix.")
        self._record(Noticed(notice))
        return None

    async def _ask(self, tactic: Tactic) -> tuple[Reply, Review]:
        """The next reply that the tactic accepts, or the last of several that it does not."""
        request, tries = tactic.request(view(self._events)), 0
        while True:
            reply = await self._stream(request)
            review = tactic.review(request, reply, self._circles, bool(self._verdict and not self._verdict.passed))
            if not review.instead or (tries := tries + 1) > SECOND_TRIES:
                return reply, review
            self._record(Discarded(reply.message, reply.usage, review.objection))
            request = review.instead

    async def _stream(self, request: Request) -> Reply:
        while True:
            room = min(request.max_tokens, tokens_left(self._job.limits, self._events))
            conversation = view(self._events)
            whole = replace(request, messages=conversation.messages, max_tokens=room, effort=self._job.profile.effort)
            try:
                async with aclosing(self._model.reply(whole)) as stream:
                    async for item in stream:
                        if isinstance(item, Reply):
                            return item
                        self._watch(item)
            except ContextFull as full:
                if not trimmed(conversation):
                    raise
                self._circles = Circles()  # Reading again what was trimmed is no loop.
                self._record(Trimmed(str(full)))

    async def _call(self, call: Call, refusal: str) -> bool:
        """Run `call` unless it is refused, and say whether it changed a file."""
        allow_call(self._job.limits, self._events)
        with self._changes.step("call"):
            state = self._changes.state()
            repeated = self._circles.repeats(call, state)
            self._circles.add(call, state)
            verdict, self._verdict = self._verdict, None
            output, failed = (refusal, True) if refusal else await tools.run(self._bench, call)
        changed = self._changes.just_changed
        may_have_written = call.name == "bash" or (call.name in tools.WRITERS and not failed)  # Caches are not watched.
        if not (changed or may_have_written):
            self._verdict = verdict
        in_vain = failed and call.name != "bash" and (self._circles.fails_again(output) or call.name in tools.WRITERS)
        self._circles.score(wasted=repeated or bool(refusal) or in_vain)
        notice = f"\n{REPEATED}" if repeated and not refusal else ""
        self._record(ToolFinished(call, output + notice, failed, changed))
        return bool(changed)

    async def _check(self) -> Checked | None:
        if self._job.check and self._verdict is None:
            with self._changes.step("check"):
                self._verdict = await self._job.run_check(self._bench)
            self._record(self._verdict)
        return self._verdict

    def _record(self, event: Event) -> None:
        self._events.append(event)
        self._watch(event)
