"""The strategy for a question about files that are shown whole. Given tools, a small model searches past the answer."""

from dataclasses import dataclass

from inhouse.agent.aids.brief import Excerpt
from inhouse.agent.aids.situation import Situation
from inhouse.agent.context import prompts
from inhouse.agent.context.prompts import Briefing
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.agent.run.strategy import Review
from inhouse.agent.run.stuck import StuckDetector
from inhouse.serving.chat import Message, Reply, Request


@dataclass(frozen=True)
class Answering:
    situation: Situation
    briefing: Briefing
    excerpts: list[Excerpt]
    stops_on_pass = False

    def opening(self) -> tuple[Message, ...]:
        shown = map(str, reversed(self.excerpts))
        question = prompts.with_notes(self.briefing, self.situation.profile, *shown, self.situation.task.text)
        return Message("system", prompts.WITHOUT_TOOLS), Message("user", question)

    def request(self, conversation: ModelView) -> Request:
        return Request((), sampling=self.situation.profile.sampling, max_tokens=self.situation.profile.reply_tokens)

    def review(self, request: Request, reply: Reply, detector: StuckDetector, failing: bool) -> Review:
        return Review((), reply.fault, gives_up=True)

    def after_failure(self, verdict: Checked) -> None:
        return None
