"""One request for a reply, and what comes back, whatever model or wire format is behind it."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, field
from typing import Any, Literal

from inhouse.models.profile import Effort as Effort
from inhouse.models.profile import Sampling

Schema = Mapping[str, Any]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Schema


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Mapping[str, Any]
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:9], compare=False)


@dataclass(frozen=True)
class Image:
    """A picture, as `images.prepare_image` gives it. It holds no bytes, so a log stays small: see `Request`."""

    digest: str
    """The SHA-256 of its bytes, in hex."""
    media_type: str
    width: int
    height: int


def _no_image_bytes(image: Image) -> bytes:
    raise LookupError(f"The request does not say where the image {image.digest} is.")


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    call_id: str = ""
    """The id of the call that a tool message answers."""
    images: tuple[Image, ...] = ()
    """The pictures of a user's message or a tool's result. The model is shown them before the text."""


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    """The tools that the prompt shows."""
    allowed: tuple[Tool, ...] | None = None
    """The tools that this reply may call, if not just `tools`.

    Changing them leaves the prompt, and so the cache, as it is.
    """
    must_call: bool = False
    parallel_calls: bool = True
    code_begins_call: bool = False
    """Whether a code block is taken back and decoded again as a call. Models put there what they mean to apply."""
    cuts_repeats: bool = False
    """Whether the reply ends before a call that it has just made, or has made twice. A model can repeat without end."""
    sampling: Sampling = field(default_factory=Sampling)
    max_tokens: int = 4096
    code_block: str | None = None
    """The name of a language. If the model is constrained, the reply is then one fenced block of code in it."""
    begun: str = ""
    """The first lines of that block, which the model then need not write.

    A model that thinks first writes them itself.
    """
    schema: Schema | None = None
    """A schema that the reply's text must fit as one JSON value, unless the reply is a call."""
    stop: tuple[str, ...] = ()
    """Strings that end the reply's text. They have no effect inside a thought, a call or a schema's JSON."""
    effort: Effort = "medium"
    thinking_tokens: int | None = None
    """The budget for thinking, if not the effort's own."""
    is_paced: bool = False
    """Whether the effort stands for a time, not a number of tokens. The thought then comes on top of `max_tokens`."""
    fixed: int = 0
    """How many of the first messages other runs send too, with the same tools."""
    counts_reread: bool = True
    """Whether to count `Usage.reread`, which compares the prompt with all recent ones, if any messages are fixed."""
    interpret: Callable[[Call], Call] | None = field(default=None, compare=False)
    """Returns what a call stands for, or raises ValueError. It then judges the reply's calls, in the schemas' place."""
    image_bytes: Callable[[Image], bytes] = field(default=_no_image_bytes, compare=False)
    """Returns the bytes of an image in the messages. It is called only for a model that sees."""

    @property
    def callable(self) -> tuple[Tool, ...]:
        return self.tools if self.allowed is None else self.allowed

    @property
    def start(self) -> str:
        """Return the start of the reply that we write for the model.

        It has no final line break, since most vocabularies join that to the next indent.
        """
        if self.begun and self.code_block is not None:
            return f"```{self.code_block}\n{self.begun}"
        return ""


@dataclass(frozen=True)
class Usage:
    """The tokens of a request as the engine counted them, and the time that they took."""

    cached: int = 0
    new: int = 0
    generated: int = 0
    prompt_seconds: float = 0
    decode_seconds: float = 0
    thinking: int = 0
    """How many of the generated tokens were thinking."""
    reread: int = 0
    """How many of the new tokens the engine had been given before, at the same place, and had lost from its cache."""

    @property
    def prompt(self) -> int:
        return self.cached + self.new

    @property
    def total(self) -> int:
        return self.prompt + self.generated

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(round(one + two, 3) for one, two in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Delta:
    """The next piece of a reply. One without text reports progress."""

    text: str
    thinking: bool = False
    reading: tuple[int, int] | None = None
    """How many of a long prompt's uncached tokens have been read, and how many there are."""
    calling: int = 0
    """How many tokens the reply has so far, while its calls are being written."""
    call_text: str = field(default="", compare=False)
    """The text of those calls so far, which is all that is left of them if the reply is never complete."""


@dataclass(frozen=True)
class Reply:
    message: Message
    usage: Usage
    fault: str = ""
    """Why the reply cannot be used, worded for the model. A reply with a fault carries no calls."""
    stopped_at: str = ""
    """The request's stop string that ended it."""
    written: tuple[Call, ...] = ()
    """The calls as the model wrote them, if the message has what they stand for instead."""


class ContextFull(Exception):
    """The prompt leaves no room for a reply. Nothing has been cut."""
