"""What a server offers, and how asking it can go wrong."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Offer:
    """A server's tools and prompts. The items are JSON as the server sent it, and can be of any shape."""

    tools: list[Any]
    prompts: list[Any]
    has_resources: bool


class Failure(Exception):
    """The server is at fault. The message completes a sentence that starts with its name."""


class Declined(Exception):
    """The server is well, and has answered with this error."""
