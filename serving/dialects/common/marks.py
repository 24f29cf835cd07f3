"""The strings with which a family of models separates thinking, text and tool calls."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Header:
    """What stands before each message and says what it is, in a family whose reply is several messages."""

    end: str
    recipient: str
    """The text in a header that makes its message a call."""
    of_answer: str
    """The whole header of the final answer."""


@dataclass(frozen=True)
class Marks:
    """How a family sets the parts of a reply apart."""

    opener: str
    """The text that begins the calls."""
    closer: str
    """The text that ends the calls."""
    think: str = "<think>"
    end_think: str = "</think>"
    closing: str = "\n</think>\n\n"
    """What to write for a model that has to stop thinking."""
    quotable: bool = True
    """Whether a thought's marks are ordinary text once the answer has begun."""
    header: Header | None = None
    trigger: str = ""
    """The part of the opener at which the grammar starts to apply, if that is not the whole opener."""
