"""All that the agent knows of a model."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import Protocol

from inhouse.models.profile import Profile
from inhouse.serving.chat import Delta, Reply, Request


class Model(Protocol):
    @property
    def constrained(self) -> bool:
        """Whether a grammar holds its calls to the request's schemas. Otherwise they are only validated."""

    @property
    def sees(self) -> bool:
        """Whether it is shown the messages' images. Otherwise it reads a note in the place of each."""

    @property
    def context(self) -> int | None:
        """The size of its context in tokens, if that is known."""

    def reply(self, request: Request) -> AsyncGenerator[Delta | Reply]:
        """Yield text as it arrives, and then one Reply. Raise ContextFull if the prompt does not fit."""


@dataclass(frozen=True)
class Actor:
    """A model in a role."""

    model: Model
    profile: Profile
    slots: Callable[[], int] = lambda: 1
    """How many requests it can work on at once."""

    @property
    def result_characters(self) -> int:
        """How long a tool's result may be. At four characters to a token, it takes at most an eighth of the context."""
        return min(self.profile.result_characters, max(2000, (self.model.context or 2**20) // 2))

    @property
    def recap_characters(self) -> int:
        """How long a recap of earlier turns may be."""
        return self.result_characters // 2
