"""The strategy in which a small model calls tools: the plain one, with whatever each aid adds to it."""

import re
import shlex
from dataclasses import dataclass, replace

from inhouse.agent.aids.brief import essence
from inhouse.agent.aids.examples import examples_for
from inhouse.agent.aids.flaws import flaw_of
from inhouse.agent.aids.situation import Situation
from inhouse.agent.context import prompts
from inhouse.agent.context.prompts import Briefing
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.agent.run.plain import PlainStrategy
from inhouse.agent.run.strategy import VARIED, Review
from inhouse.agent.run.stuck import REPEATED, StuckDetector
from inhouse.agent.tools import builtin
from inhouse.models.profile import Aid, Sampling
from inhouse.serving.chat import Message, Reply, Request, Schema, Tool

FIRST_TOOL = {"creation": "write", "filing": "bash", "renaming": "bash"}
"""The tool for each kind of task that needs just one. Shown a file, a small model would edit it instead."""


@dataclass(frozen=True)
class Calling:
    situation: Situation
    briefing: Briefing
    sampling: Sampling

    @property
    def _plain(self) -> PlainStrategy:
        return PlainStrategy(self.situation.start, self.briefing, self.sampling)

    @property
    def stops_on_pass(self) -> bool:
        # A check that passed from the start says nothing about whether the task is done.
        return Aid.STOP_ON_PASS in self.situation.aids and self.situation.failure is not None

    def opening(self) -> tuple[Message, ...]:
        situation = self.situation
        intent = situation.intent
        context = []
        if Aid.BRIEF in situation.aids and intent.kind not in FIRST_TOOL:
            context = self._brief(situation.failure)
        shows_failure = bool(context and situation.failure)
        if situation.task.check and not shows_failure:
            context.append(prompts.check_text(situation.task.check))
        examples = examples_for(intent) if Aid.EXAMPLES in situation.aids else ()
        task = situation.task.text
        if Aid.STEER in situation.aids and " " in intent.path:
            task = re.sub(f"[`'\"]?{re.escape(intent.path)}[`'\"]?", lambda _: shlex.quote(intent.path), task)
        return (
            Message("system", prompts.system_text(self.briefing, situation.profile)),
            *examples,
            Message("user", prompts.task_text(self.briefing, situation.profile, task, *context)),
        )

    def request(self, conversation: ModelView) -> Request:
        situation = self.situation
        request = self._plain.request(conversation)
        if Aid.STEER not in situation.aids:
            return request
        intent = situation.intent
        is_first = not conversation.steps
        if situation.is_question:
            readers = tuple(tool for tool in request.callable if not situation.writes_path(tool.name))
            return replace(request, allowed=readers, must_call=is_first and intent.kind != "lookup")
        if is_first and intent.kind in FIRST_TOOL:
            path = {"path": {"const": intent.path}} if intent.kind == "creation" else {}
            return replace(request, allowed=(_narrowed(FIRST_TOOL[intent.kind], **path),), must_call=True)
        return replace(request, must_call=bool(situation.failure) or conversation.messages[-1].role == "user")

    def review(self, request: Request, reply: Reply, detector: StuckDetector, failing: bool) -> Review:
        situation = self.situation
        calls = reply.message.calls
        touched = situation.changes.touched
        steers = Aid.STEER in situation.aids
        resampled = replace(request, sampling=VARIED)
        without_calls = replace(request, allowed=(), must_call=False)
        if reply.fault:
            review = self._plain.review(request, reply, detector, failing)
            if steers:
                return replace(review, retry=resampled if request.must_call else without_calls)
            return review
        if not steers:
            return Review(calls)
        has_ended = not (calls or detector.has_errors)  # After a refusal, another attempt would only ask again.
        if has_ended and situation.intent.kind in FIRST_TOOL and not situation.changes.has_effect:
            return Review((), "No file has changed, so the task is not done.", gives_up=True)
        for call in calls:
            repeats = detector.repeats(call, situation.changes.state())
            if flaw := REPEATED if repeats else flaw_of(call, situation):
                # A model that fumbles at what it has already done has run out of things to do.
                revisits = repeats or call.arguments.get("path") in touched
                is_over = revisits and not failing and (situation.is_question or touched)
                return Review(calls, flaw, without_calls if is_over else resampled)
        return Review(calls)

    def after_failure(self, verdict: Checked) -> str:
        situation = self.situation
        if Aid.BRIEF in situation.aids:
            return prompts.task_text(Briefing(), situation.profile, situation.task.text, *self._brief(verdict))
        return self._plain.after_failure(verdict)

    def _brief(self, failure: Checked | None) -> list[str]:
        # The best comes last, next to the task, where a small model looks.
        context = [str(excerpt) for excerpt in reversed(self.situation.excerpts(failure))]
        return [*context, prompts.failure_text(failure, essence(failure.output))] if failure else context


def _narrowed(name: str, **properties: Schema) -> Tool:
    """Return the schema of a basic tool, with these schemas for some of its parameters."""
    (tool,) = (tool.schema for tool in builtin.offered() if tool.name == name)
    return replace(tool, parameters={**tool.parameters, "properties": tool.parameters["properties"] | properties})
