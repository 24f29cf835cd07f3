"""How one attempt deals with the model. The loop knows the aids only through this."""

from dataclasses import dataclass
from typing import Protocol

from inhouse.agent.context.view import ModelView
from inhouse.agent.events import Checked
from inhouse.agent.run.limits import StuckDetector
from inhouse.models.profile import Sampling
from inhouse.serving.chat import Call, Message, Reply, Request

SECOND_TRIES = 3
VARIED = Sampling(temperature=0.8)


@dataclass(frozen=True)
class Review:
    calls: tuple[Call, ...]
    """That the reply stands for."""
    objection: str = ""
    instead: Request | None = None
    """To ask, if the reply is better discarded."""
    gives_up: bool = False
    """Whether the objection ends the attempt."""


class Strategy(Protocol):
    @property
    def stops_on_pass(self) -> bool:
        """Whether each change is checked at once, without waiting for the model to say that it has finished."""

    def opening(self) -> tuple[Message, ...]: ...

    def request(self, conversation: ModelView) -> Request: ...

    def review(self, request: Request, reply: Reply, circles: StuckDetector, failing: bool) -> Review: ...

    def after_failure(self, verdict: Checked) -> str | None:
        """What to tell the model, or None to give up the attempt."""
