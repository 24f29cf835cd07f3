"""The strings with which a family of models separates thinking, text and tool calls."""

from dataclasses import dataclass

NAME = "\ue000"
"""The slot for a tool's name, in a text that is otherwise fixed."""
TAG_STARTS = ("<", "[")


@dataclass(frozen=True)
class Header:
    """What stands before each message and says what it is, in a family whose reply is several messages."""

    end: str
    """The text that ends the header of a message in words."""
    of_answer: str
    """The whole header of the final answer."""
    end_answer: str
    """The text that ends a message in words."""
    after_answer: str
    """What to write after a message in words, for another to follow."""
    recipient: str = ""
    """A text in a header that makes its message a call, even without the opener."""
    of_call: tuple[str, ...] = ()
    """What may stand before the opener."""


@dataclass(frozen=True)
class Marks:
    """How a family sets the parts of a reply apart."""

    opener: str = ""
    """The text that begins the calls."""
    closers: tuple[str, ...] = ()
    """Texts that follow the last call's last string in this order. The last of them ends the calls."""
    last_tag: str = ""
    """A tag that the model may write after those."""
    think: str = "<think>"
    end_think: str = "</think>"
    closing: str = "\n</think>\n\n"
    """What to write for a model that has to stop thinking."""
    out_of_time: str = ""
    """What to write before that, as the model's own last words, if its thought has used up its budget."""
    quotable: bool = True
    """Whether a thought's marks are ordinary text once the answer has begun."""
    header: Header | None = None
    trigger: str = ""
    """The part of the opener at which the grammar starts to apply, if that is not the whole opener."""
    bare_start: str = ""
    """How a call begins when no tag opens it, with the slot NAME."""
    has_bare_calls: bool = False
    """Whether the opener is ordinary text, such as a brace, so that only the whole `bare_start` shows a call."""
    words_may_follow: bool = False
    """Whether the grammar allows words after a call, which are then dropped."""
    numbers_calls: bool = False
    """Whether calls are numbered, so that the rendering of a result depends on the calls before it."""
