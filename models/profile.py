"""How a model is driven. A profile is data: no code branches on a model's name."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

Effort = Literal["none", "low", "medium", "high"]
ToolShape = Literal["standard", "minimal", "swe-agent"]
"""How the built-in tools are named and shaped for a model. `agent/tools/calls/shapes.py` defines each."""
AGENT_CONTEXT = 32768
SMALL_BELOW = 2_500_000_000
"""A model with fewer parameters than this gets the small profile."""


class Aid(StrEnum):
    """Help for small models."""

    ANSWER = "answer"
    BRIEF = "brief"
    EXAMPLES = "examples"
    FILL = "fill"
    REWRITE = "rewrite"
    STEER = "steer"
    STOP_ON_PASS = "stop-on-pass"
    GUIDE_CLIENTS = "guide-clients"


class Extra(StrEnum):
    """What helps a strong model and confuses a weak one."""

    ASK = "ask"
    FILES = "files"
    FIND = "find"
    GLOB = "glob"
    LESSONS = "lessons"
    MAP = "map"
    MEMORY_TOOLS = "memory-tools"
    NOTES = "notes"
    OPERATIONS = "operations"
    SCRIPT = "script"
    SURROUNDINGS = "surroundings"
    TASK = "task"
    TODO = "todo"


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.7
    top_p: float = 0.95
    top_k: int = 40
    min_p: float = 0
    presence_penalty: float = 0
    frequency_penalty: float = 0
    seed: int | None = None


@dataclass(frozen=True)
class Profile:
    sampling: Sampling
    reply_tokens: int
    """The most tokens in a reply, if the context has room for them. Its thinking is not counted."""
    result_characters: int
    parallel_calls: bool
    attempts: int
    failed_checks: int
    """How many failed checks end an attempt."""
    recall_tokens: int
    extras: frozenset[Extra]
    aids: frozenset[Aid]
    effort: Effort = "medium"
    tool_shape: ToolShape = "standard"
    attempts_to_fill: int = 30
    """How many attempts there are where the aid `fill` applies. Each takes a tenth of the time of another."""
    attempts_to_repair: int = 12
    """How many attempts there are where the aid `rewrite` works on a failing check."""
    instructions_beside_task: bool = False
    """Whether instructions come with the task, not in the system text. A small model heeds only what is close by."""
    earlier_turns_in_brief: bool = False
    """Whether earlier turns go on only as a recap. A small model does best with one thing at a time."""
    stuck_window: int = 4
    """Among how many of its last replies the model may not waste three."""
    nudges: bool = True
    """Whether a stuck model is told so and gets another chance. A small model does better with a new attempt."""

    states_its_work: bool = True
    """Whether it can be asked what a task was for and what it has changed. A small model answers that at random."""

    def with_aids(self, aids: frozenset[Aid]) -> "Profile":
        """Replace the aids, as the setting `aids` does.

        That also chooses a small model's prompts, or the usual ones. Aids come with the minimal tools.
        """
        is_aided = bool(aids)
        return replace(
            self,
            aids=aids,
            tool_shape="minimal" if is_aided else self.tool_shape,
            instructions_beside_task=is_aided,
            earlier_turns_in_brief=is_aided,
        )


CAPABLE = Profile(
    Sampling(),
    reply_tokens=65536,
    result_characters=16000,
    parallel_calls=True,
    attempts=1,
    failed_checks=8,
    recall_tokens=600,
    extras=frozenset(Extra),
    aids=frozenset(),
)
SMALL = Profile(
    Sampling(temperature=0.0),
    reply_tokens=512,
    result_characters=2000,
    parallel_calls=False,
    attempts=5,
    failed_checks=2,
    recall_tokens=220,
    extras=frozenset(),
    aids=frozenset(Aid),
    tool_shape="minimal",
    instructions_beside_task=True,
    earlier_turns_in_brief=True,
    states_its_work=False,
    stuck_window=6,
    nudges=False,
)


def profile_for(parameters: int) -> Profile:
    return SMALL if parameters < SMALL_BELOW else CAPABLE
