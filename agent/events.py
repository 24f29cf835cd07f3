"""What happens in a run. The prompt, the terminal, the log and memory are all views of these."""

from dataclasses import dataclass
from typing import Literal

from inhouse.serving.chat import Call, Message, Usage

FORMAT = 1
Outcome = Literal["done", "check_failed", "stuck", "limit", "interrupted", "error"]
Standing = Literal["passed", "failed", "not_run", "unchecked"]
"""Of the check, after the last change. "unchecked" means that the run had none."""


@dataclass(frozen=True)
class Change:
    path: str
    kind: Literal["added", "modified", "deleted"]
    diff: str = ""
    """Empty for a file that is binary, large or ignored by git."""


@dataclass(frozen=True)
class RunStarted:
    session: str
    time: str
    workspace: str
    task: str
    check: str | None
    model: str
    constrained: bool
    format: int = FORMAT


@dataclass(frozen=True)
class Recalled:
    episodes: tuple[str, ...]


@dataclass(frozen=True)
class AttemptStarted:
    number: int
    of: int
    messages: tuple[Message, ...]
    """The conversation starts again from these."""
    restored: tuple[str, ...] = ()
    """Files put back as they were before the run."""


@dataclass(frozen=True)
class Replied:
    message: Message
    usage: Usage


@dataclass(frozen=True)
class Discarded:
    """A reply that was neither acted on nor added to the conversation."""

    message: Message
    usage: Usage
    reason: str


@dataclass(frozen=True)
class ToolFinished:
    call: Call
    output: str
    error: bool = False
    changed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Checked:
    command: str
    passed: bool
    status: int | None
    """None after a timeout."""
    output: str


@dataclass(frozen=True)
class Noticed:
    """The runtime speaks to the model."""

    text: str


@dataclass(frozen=True)
class Trimmed:
    """The context was full, so the conversation was shortened by one step of `conversation.trimmed`."""

    reason: str


@dataclass(frozen=True)
class Finished:
    outcome: Outcome
    reason: str
    answer: str
    check: Standing
    changes: tuple[Change, ...]
    attempts: int
    usage: Usage
    seconds: float


Event = (
    RunStarted | Recalled | AttemptStarted | Replied | Discarded | ToolFinished | Checked | Noticed | Trimmed | Finished
)
