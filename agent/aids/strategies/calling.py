"""The usual tactic: the model calls tools. Without aids, it is shown the task alone and nothing is objected to."""

import re
import shlex
from dataclasses import dataclass, replace

from inhouse.agent.aids.brief import essence
from inhouse.agent.aids.examples import examples_for
from inhouse.agent.aids.flaws import Flaw, flaw_of
from inhouse.agent.aids.ground import narrowed
from inhouse.agent.aids.situation import Situation
from inhouse.agent.context import prompts
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.agent.run.limits import REPEATED, StuckDetector
from inhouse.agent.run.strategy import VARIED, Review
from inhouse.agent.tools import WRITERS
from inhouse.models.profile import Aid, Extra, Sampling
from inhouse.serving.chat import Message, Reply, Request

FIRST_TOOL = {"creation": "write", "filing": "bash", "renaming": "bash"}
"""For the kinds of task that need just that one. Shown a file, a weak model would edit it instead."""


@dataclass(frozen=True)
class Calling:
    situation: Situation
    sampling: Sampling

    @property
    def stops_on_pass(self) -> bool:
        # A check that passed from the start says nothing about whether the task is done.
        return Aid.STOP_ON_PASS in self.situation.aids and self.situation.failure is not None

    def opening(self) -> tuple[Message, ...]:
        job, aids, failure = self.situation.job, self.situation.aids, self.situation.failure
        context = self._brief(failure) if Aid.BRIEF in aids and self.situation.intent.kind not in FIRST_TOOL else []
        if job.check and not (context and failure):
            context.append(prompts.check_text(job.check))
        examples = examples_for(self.situation.intent) if Aid.EXAMPLES in aids else ()
        if Aid.STEER in aids and " " in (path := self.situation.intent.path):
            quoted = re.sub(f"[`'\"]?{re.escape(path)}[`'\"]?", lambda _: shlex.quote(path), job.task)
            job = replace(job, task=quoted)
        return Message("system", prompts.system_text(job)), *examples, Message("user", prompts.task_text(job, *context))

    def request(self, conversation: ModelView) -> Request:
        profile, tools = self.situation.job.profile, self.situation.job.tools
        loaded = self.situation.job.deferred.usable(conversation.messages)
        allowed = (*tools, *loaded) if loaded else None
        request = Request((), tools, allowed, False, profile.parallel_calls, self.sampling, profile.reply_tokens)
        if Aid.STEER not in self.situation.aids:
            return request
        intent, first = self.situation.intent, not conversation.steps
        if self.situation.is_question:
            readers = tuple(tool for tool in request.callable if tool.name not in WRITERS)
            return replace(request, allowed=readers, must_call=first and intent.kind != "lookup")
        if first and intent.kind in FIRST_TOOL:
            path = {"path": {"const": intent.path}} if intent.kind == "creation" else {}
            return replace(request, allowed=(narrowed(FIRST_TOOL[intent.kind], **path),), must_call=True)
        return replace(request, must_call=bool(self.situation.failure) or conversation.messages[-1].role == "user")

    def review(self, request: Request, reply: Reply, circles: StuckDetector, failing: bool) -> Review:
        situation, calls, touched = self.situation, reply.message.calls, self.situation.changes.touched
        steers = Aid.STEER in situation.aids
        varied, answer = replace(request, sampling=VARIED), replace(request, allowed=(), must_call=False)
        if reply.fault:
            fault = situation.job.deferred.explained(reply.fault, request.callable)
            return Review((), fault, (varied if request.must_call else answer) if steers else None)
        has_ended = not (calls or circles.has_errors)  # After a refusal, another attempt would only ask again.
        if steers and has_ended and situation.intent.kind in FIRST_TOOL and not situation.changes.has_effect:
            return Review((), "No file has changed, so the task is not done.", gives_up=True)
        for call in calls:
            repeats = steers and circles.repeats(call, situation.changes.state())
            if not (flaw := Flaw(REPEATED) if repeats else flaw_of(call, situation)):
                continue
            # A model that fumbles at what it has already done has run out of things to do.
            revisits = repeats or call.arguments.get("path") in touched
            if steers and revisits and not failing and (situation.is_question or touched):
                return Review(calls, flaw.reason, answer)
            if flaw.better and (flaw.better,) != request.allowed:
                return Review(calls, flaw.reason, replace(request, allowed=(flaw.better,), must_call=True))
            return Review(calls, flaw.reason, varied if steers else None)
        return Review(calls)

    def after_failure(self, verdict: Checked) -> str:
        if Aid.BRIEF in self.situation.aids:
            bare = replace(self.situation.job, recalled=(), map="", role="", instructions="", background=())
            return prompts.task_text(bare, *self._brief(verdict))
        failure = prompts.failure_text(verdict, verdict.output)
        return f"{failure}\n\n{prompts.DIAGNOSE}" if Extra.NOTES in self.situation.job.profile.extras else failure

    def _brief(self, failure: Checked | None) -> list[str]:
        # The best comes last, next to the task, where a weak model looks.
        context = [str(excerpt) for excerpt in reversed(self.situation.excerpts(failure))]
        return [*context, prompts.failure_text(failure, essence(failure.output))] if failure else context
