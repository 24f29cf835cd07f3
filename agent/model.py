"""All that the agent knows of a model."""

from collections.abc import AsyncGenerator
from typing import Protocol

from inhouse.serving.chat import Delta, Reply, Request


class Model(Protocol):
    @property
    def constrained(self) -> bool:
        """Whether a grammar holds its calls to the request's schemas. Otherwise they are only validated."""

    @property
    def context(self) -> int | None:
        """In tokens, if it is known."""

    def reply(self, request: Request) -> AsyncGenerator[Delta | Reply]:
        """Text as it arrives, then one Reply. Raises ContextFull."""
