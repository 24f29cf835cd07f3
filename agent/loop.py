"""The agent loop: ask the model, run its calls, check the result. It records what happens and knows of no viewer."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace

from inhouse.agent import tools
from inhouse.agent.aids.coach import Coach, Objection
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
    def __init__(self, job: Job, model: Model, bench: Bench, changes: Changes, watch: Watcher) -> None:
        self._job, self._model, self._bench, self._changes, self._watch = job, model, bench, changes, watch
        self._coach = Coach(job, bench.workspace, changes, model.constrained)
        self._events: list[Event] = []
        self._circles = Circles()
        self._attempts = 0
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
        opening = self._coach.opening(await self._check() if self._coach.checks_first else None)
        while True:
            self._attempts += 1
            restored = self._changes.restore()
            self._verdict = None if restored else self._verdict
            self._record(AttemptStarted(self._attempts, self._job.profile.attempts, opening, restored))
            try:
                ending = await self._attempt()
            except LimitReached as limit:
                return Ending("limit", str(limit))
            except ContextFull as full:
                return Ending("limit", f"{full} Nothing more can be trimmed: shorten the task, or raise --context.")
            if ending.outcome == "done" or self._attempts == self._job.profile.attempts:
                return ending

    async def _attempt(self) -> Ending:
        self._circles, failures = Circles(), 0
        while not self._circles.stuck:
            reply, refusal = await self._ask()
            if reply.fault:
                self._circles.score(wasted=True)
                self._record(Discarded(reply.message, reply.usage, reply.fault))
                self._record(Noticed(reply.fault))
                continue
            self._record(Replied(reply.message, reply.usage))
            changed = [await self._call(call, refusal) for call in reply.message.calls]
            answered = not reply.message.calls
            if not answered and not (any(changed) and self._coach.stops_on_pass):
                continue
            verdict = await self._check()
            if verdict is None or verdict.passed:
                return Ending("done", answer=reply.message.text if answered else "")
            if (failures := failures + 1) == self._job.profile.failed_checks:
                return Ending("check_failed", f"The check failed {failures} times.")
            self._record(Noticed(self._coach.after_failure(verdict)))
        return Ending("stuck", "The model kept making calls that were repeated, malformed or without effect.")

    async def _ask(self) -> tuple[Reply, str]:
        """The next reply, and a reason not to run its calls if the coach still has one after several tries."""
        request = self._coach.request(view(self._events), self._attempts)
        for _ in range(self._coach.second_tries):
            reply = await self._stream(request)
            if not (objection := self._objection(request, reply)):
                return reply, ""
            self._record(Discarded(reply.message, reply.usage, objection.reason))
            request = objection.request
        reply = await self._stream(request)
        objection = self._objection(request, reply)
        return reply, objection.reason if objection else ""

    def _objection(self, request: Request, reply: Reply) -> Objection | None:
        failing = self._verdict is not None and not self._verdict.passed
        return self._coach.objection(request, reply, self._circles, failing)

    async def _stream(self, request: Request) -> Reply:
        while True:
            room = min(request.max_tokens, tokens_left(self._job.limits, self._events))
            conversation = view(self._events)
            try:
                async with aclosing(
                    self._model.reply(replace(request, messages=conversation.messages, max_tokens=room))
                ) as stream:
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
        self._changes.before_call()
        state = self._changes.state()
        repeated = self._circles.repeats(call, state)
        self._circles.add(call, state)
        verdict, self._verdict = self._verdict, None
        output, failed = (refusal, True) if refusal else await tools.run(self._bench, call)
        changed = self._changes.after_call()
        if not changed and call.name != "bash":  # A command can also change caches, which are not watched.
            self._verdict = verdict
        no_effect = call.name in tools.WRITERS and not changed
        self._circles.score(wasted=repeated or no_effect or bool(refusal))
        self._record(ToolFinished(call, f"{output}\n{REPEATED}" if repeated else output, failed, changed))
        return bool(changed)

    async def _check(self) -> Checked | None:
        if self._job.check and self._verdict is None:
            self._verdict = await self._job.run_check(self._bench)
            self._record(self._verdict)
        return self._verdict

    def _record(self, event: Event) -> None:
        self._events.append(event)
        self._watch(event)
