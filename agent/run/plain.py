"""The capable model's strategy: it is given the task and its tools, and no well-formed reply is objected to."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inhouse.agent.context import prompts
from inhouse.agent.context.prompts import Briefing
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.agent.run import orientation
from inhouse.agent.run.strategy import Review, StartingPoint, Strategy, for_retry
from inhouse.agent.run.stuck import StuckDetector
from inhouse.agent.text.file_names import mentioned_paths
from inhouse.models.profile import Extra, Sampling
from inhouse.serving.chat import Message, Reply, Request


@dataclass(frozen=True)
class PlainStrategy:
    start: StartingPoint
    briefing: Briefing
    sampling: Sampling
    failure: Checked | None = None
    """The check's result from before anything was changed, if it failed."""
    stops_on_pass = False

    def opening(self) -> tuple[Message, ...]:
        start = self.start
        task = start.task
        profile = start.actor.profile
        context = orientation.surroundings(start.actor, start.context.sandbox, start.changes, start.earlier)
        context += orientation.files(start, self.failure).values()
        if self.failure:
            context.append(prompts.failure_text(self.failure, self.failure.output))
        if task.check:
            context.append(prompts.check_text(task.check))
        return (
            Message("system", prompts.system_text(self.briefing, profile)),
            Message("user", prompts.task_text(self.briefing, profile, task.text, *context)),
        )

    def request(self, conversation: ModelView) -> Request:
        tools = self.start.tools
        profile = self.start.actor.profile
        loaded = tools.loaded(conversation.messages)
        last = conversation.steps[-1].text if conversation.steps else None
        return Request(
            (),
            tools.shown,
            allowed=tools.shown + loaded if loaded else None,
            must_call=last in prompts.ANSWERED_BY_A_CALL,
            code_begins_call=bool(self.failure) if last is None else last.startswith(prompts.FAILURE),
            parallel_calls=profile.parallel_calls,
            sampling=self.sampling,
            max_tokens=profile.reply_tokens,
        )

    def review(self, request: Request, reply: Reply, detector: StuckDetector, failing: bool) -> Review:
        if reply.fault:
            return Review((), self.start.tools.explained(reply.fault, request.callable))
        return Review(reply.message.calls)

    def after_failure(self, verdict: Checked) -> str:
        failure = prompts.failure_text(verdict, verdict.output)
        if Extra.NOTES in self.start.actor.profile.extras:
            return f"{failure}\n\n{prompts.DIAGNOSE}"
        return failure


@dataclass(frozen=True)
class PlainStrategies:
    """Every attempt of the run is a plain one."""

    start: StartingPoint
    failure: Checked | None

    @property
    def attempts(self) -> int:
        return self.start.actor.profile.attempts

    def subjects(self) -> list[str]:
        mentioned = mentioned_paths(self.start.task.text, self.start.changes.originals)
        return [*mentioned, *orientation.files(self.start, self.failure)]

    def in_order(self, briefing: Briefing) -> Iterator[Strategy]:
        sampling = self.start.actor.profile.sampling
        usual = PlainStrategy(self.start, briefing, sampling, self.failure)
        if self.start.task.plans:  # The attempt after this has the plan in its prompt, and so is no repeat.
            yield usual
        yield usual
        yield from itertools.repeat(PlainStrategy(self.start, briefing, for_retry(sampling), self.failure))

    def resumed(self, briefing: Briefing, opening: Sequence[Message]) -> Strategy:
        return PlainStrategy(self.start, briefing, self.start.actor.profile.sampling)

    def check_seconds(self, attempt: int, timeouts: int) -> float:
        return self.start.task.check_seconds


async def plain_strategies(start: StartingPoint) -> PlainStrategies:
    may_check = Extra.FILES in start.actor.profile.extras
    first = await start.first_check() if may_check else None
    return PlainStrategies(start, first if first and not first.passed else None)
