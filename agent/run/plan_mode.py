"""Plan mode: until the user has approved a plan, the model can only look, also with its shell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from inhouse.agent.context import progress, prompts
from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Answered, Asked, Checked, Event
from inhouse.agent.run.client import ModelClient
from inhouse.agent.run.spec import RunSpec
from inhouse.agent.run.strategy import Review, Strategy
from inhouse.agent.run.stuck import REPEATED, StuckDetector
from inhouse.agent.tools.definition import ToolDefinition
from inhouse.agent.tools.read_only import read_only_form
from inhouse.agent.user import Ask
from inhouse.agent.verification.verifier import Ending
from inhouse.agent.workspace.changes import Changes
from inhouse.serving.chat import Message, Reply, Request

MOST_REPLANS = 3


@dataclass(frozen=True)
class PlanMode:
    """Its state is told from the run's events, so that it is right after a resume."""

    spec: RunSpec
    events: Sequence[Event]
    changes: Changes
    ask: Ask

    @property
    def is_planning(self) -> bool:
        return self.spec.task.plans and not progress.plan(self.events)

    def tools(self) -> Mapping[str, ToolDefinition]:
        """Return the tools by their names. While the model plans, its shell is read-only."""
        tools = self.spec.tools.by_name
        return {name: read_only_form(tool) for name, tool in tools.items()} if self.is_planning else tools

    def while_planning(self, strategy: Strategy, client: ModelClient) -> tuple[Strategy, ModelClient]:
        """Return the strategy narrowed to looking, and the client of the model that plans."""
        planning = Planning(strategy, self.spec, self.changes.state())
        return planning, client.for_actor(self.spec.planner or self.spec.actor)

    async def propose(self, plan: str) -> Ending | None:
        """Put a plan to the user. Return None if the model is to go on, with the work or with a better plan."""
        answer = await self.ask(Asked("plan", plan))
        if prompts.verdict_text(answer):
            return None
        reason = "The plan was not approved."
        if answer.choice == "absent":
            reason += " Give --yes to approve it unseen, or run inhouse resume in a terminal."
        return Ending("declined", reason, plan)

    def refusal(self, asked: Asked) -> Answered | None:
        """Answer no for the user if an approved plan has been changed too often."""
        if asked.kind == "plan" and not self.is_planning and progress.replans(self.events) >= MOST_REPLANS:
            return Answered("no", f"A plan can be changed only {MOST_REPLANS} times.")
        return None


@dataclass(frozen=True)
class Planning:
    """A strategy with only its harmless tools allowed. The prompt is the one that the work will go on with."""

    strategy: Strategy
    spec: RunSpec
    files_state: int
    stops_on_pass = False

    def opening(self) -> tuple[Message, ...]:
        return self.strategy.opening()

    def request(self, conversation: ModelView) -> Request:
        request = self.strategy.request(conversation)
        schemas = {tool.name: tool for tool in (*request.callable, *request.tools)}
        tools = self.spec.tools.by_name
        harmless = tuple(schema for name, schema in schemas.items() if read_only_form(tools[name]).is_harmless)
        request = replace(request, allowed=harmless, must_call=False)
        if planner := self.spec.planner:
            return replace(request, sampling=planner.profile.sampling, max_tokens=planner.profile.reply_tokens)
        return request

    def review(self, request: Request, reply: Reply, detector: StuckDetector, failing: bool) -> Review:
        if any(detector.repeats(call, self.files_state) for call in reply.message.calls):
            return Review(reply.message.calls, REPEATED, replace(request, allowed=()))
        return Review(reply.message.calls, reply.fault)

    def after_failure(self, verdict: Checked) -> None:
        return None
