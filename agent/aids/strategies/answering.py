"""The tactic for a question about files that can be shown whole. Given tools, a weak model searches past the answer."""

from dataclasses import dataclass

from inhouse.agent.aids.brief import Excerpt
from inhouse.agent.context import prompts
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.agent.run.limits import StuckDetector
from inhouse.agent.run.strategy import Review
from inhouse.agent.task import TaskSpec
from inhouse.serving.chat import Message, Reply, Request


@dataclass(frozen=True)
class Answering:
    job: TaskSpec
    excerpts: list[Excerpt]
    stops_on_pass = False

    def opening(self) -> tuple[Message, ...]:
        question = prompts.with_notes(self.job, *map(str, reversed(self.excerpts)), self.job.task)
        return Message("system", prompts.WITHOUT_TOOLS), Message("user", question)

    def request(self, conversation: ModelView) -> Request:
        return Request((), sampling=self.job.profile.sampling, max_tokens=self.job.profile.reply_tokens)

    def review(self, request: Request, reply: Reply, circles: StuckDetector, failing: bool) -> Review:
        return Review((), reply.fault, gives_up=True)

    def after_failure(self, verdict: Checked) -> None:
        return None
