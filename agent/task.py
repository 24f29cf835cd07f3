"""What the user asked for. It is plain data, so that it can be stored."""

from dataclasses import dataclass

from inhouse.serving.chat import Image


@dataclass(frozen=True)
class Limits:
    """What a whole run may spend, over all its attempts. A run that has ended and is resumed gets them afresh."""

    steps: int
    calls: int
    tokens: int
    seconds: float


@dataclass(frozen=True)
class FoundChecks:
    """How a run that has no check may use the project's own tests."""

    seconds: float = 0
    """How long they may take. With no time, they are not run."""
    is_trusted: bool = False
    """Whether the user trusts the project, so that they and its linters may run where no sandbox fences them in."""


@dataclass(frozen=True)
class TaskSpec:
    text: str
    check: str | None
    """The command that decides whether the task is done."""
    check_seconds: float
    limits: Limits
    plans: bool = False
    """Whether nothing may change until the user has approved a plan."""
    found_checks: FoundChecks = FoundChecks()
    images: tuple[Image, ...] = ()
