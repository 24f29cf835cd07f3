"""The tactic until a plan is approved: the model can only look. Its prompt is the one that it will go on with."""

from dataclasses import dataclass, replace

from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.agent.run.limits import REPEATED, StuckDetector
from inhouse.agent.run.strategy import Review, Strategy
from inhouse.agent.tools import is_harmless
from inhouse.agent.tools.context import ToolContext
from inhouse.serving.chat import Message, Reply, Request


@dataclass(frozen=True)
class Exploring:
    then: Strategy
    state: int
    """Of the files."""
    bench: ToolContext
    stops_on_pass = False

    def opening(self) -> tuple[Message, ...]:
        return self.then.opening()

    def request(self, conversation: ModelView) -> Request:
        request = self.then.request(conversation)
        tools = {tool.name: tool for tool in (*request.callable, *request.tools)}.values()
        harmless = tuple(tool for tool in tools if is_harmless(self.bench, tool.name))
        return replace(request, allowed=harmless, must_call=False)

    def review(self, request: Request, reply: Reply, circles: StuckDetector, failing: bool) -> Review:
        if any(circles.repeats(call, self.state) for call in reply.message.calls):
            return Review(reply.message.calls, REPEATED, replace(request, allowed=()))
        return Review(reply.message.calls, reply.fault)

    def after_failure(self, verdict: Checked) -> None:
        return None
