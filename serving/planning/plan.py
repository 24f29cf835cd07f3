"""A launch plan: how an engine is to be started, and the memory that it will then take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from inhouse.hardware.gpu import Gpu
from inhouse.models.memory import Load
from inhouse.serving.planning.kinds import EngineName

Placement = Literal["gpu", "experts in RAM", "layers in RAM", "cpu"]


@dataclass(frozen=True)
class Budget:
    """What a plan takes of one card's memory, or of the RAM, in bytes."""

    name: str
    total: int
    free: int
    margin: int
    """How much a plan must leave free."""
    parts: Mapping[str, int]

    @property
    def used(self) -> int:
        return sum(self.parts.values())

    @property
    def spare(self) -> int:
        return self.free - self.margin - self.used


@dataclass(frozen=True)
class Card:
    gpu: Gpu
    layers: int
    """How many layers the card holds. The output counts as the last layer."""
    budget: Budget


@dataclass(frozen=True)
class Plan:
    load: Load
    cards: tuple[Card, ...]
    """The cards in the order of their layers, which follow those in RAM."""
    ram: Budget
    layers_in_ram: int
    experts_in_ram: int
    """How many of the first layers leave their experts there."""
    threads: int
    checkpoints: int
    """How many checkpoints each slot keeps."""
    prompt_cache: int
    speed: float
    """How many tokens a second to expect at the start of a conversation."""
    engine: EngineName = "llama-server"
    reading_speed: float = 0
    """How many tokens a second to expect in reading the start of a prompt, or 0 if that cannot be told."""
    expert_cache: int = 0
    """How many bytes of the card keep the experts that were used last, of those that are in RAM."""

    @property
    def placement(self) -> Placement:
        if not self.cards:
            return "cpu"
        if self.layers_in_ram:
            return "layers in RAM"
        return "experts in RAM" if self.experts_in_ram else "gpu"

    @property
    def sight(self) -> int:
        """Return the bytes that are set aside for seeing images, or 0 if the launch cannot see."""
        return sum(budget.parts.get("sight", 0) for budget in self.budgets)

    @property
    def seeing_card(self) -> Card | None:
        """Return the card that encodes images, if one does."""
        return next((card for card in self.cards if "sight" in card.budget.parts), None)

    @property
    def budgets(self) -> tuple[Budget, ...]:
        return *(card.budget for card in self.cards), self.ram

    @property
    def memory(self) -> int:
        """Return the bytes that the plan takes in all.

        What is on a GPU that shares the RAM is already in the RAM's budget.
        """
        return self.ram.used + sum(card.budget.used for card in self.cards if not card.gpu.shares_ram)
