"""What a command asks of the pool, and which engines can share memory or stand in for each other. All pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from inhouse.serving.engines.launch import Launch

RAM = "RAM"
MUCH_FASTER = 1.5


@dataclass(frozen=True)
class EngineRequest:
    name: str
    identity: tuple[object, ...]
    """The identity is the weights and the program. The launch itself varies with the memory that happens to be free."""
    launch: Launch
    environment: Mapping[str, str]
    context: int
    context_is_chosen: bool
    """Whether the user chose the context size, and not the planner."""
    slots: int
    """How many slots were asked for."""
    speed: float
    steps_down: int
    needs: Mapping[str, int]
    """How many bytes it needs of RAM, and of each kind of card."""
    room: Mapping[str, int]
    """How many bytes of each would be free with none of our engines loaded."""
    pid: int
    is_firm: bool
    """Whether the engine must stay loaded throughout, as a run's does.

    A server's can be swapped out between requests.
    """
    tuning: object = None
    """What the settings and `inhouse bench --tune` ask of the launch."""

    @property
    def cards(self) -> frozenset[str]:
        """Return the cards that it is confined to, if any."""
        lists = (value for name, value in self.environment.items() if name.endswith("_VISIBLE_DEVICES"))
        return frozenset(card.strip() for value in lists for card in value.split(","))


def is_twin(loaded: EngineRequest, asked: EngineRequest) -> bool:
    return (loaded.identity, loaded.cards) == (asked.identity, asked.cards)


def serves(loaded: EngineRequest, asked: EngineRequest) -> bool:
    """Say whether the loaded engine can answer the request."""
    planned = not (loaded.context_is_chosen or asked.context_is_chosen)
    return is_twin(loaded, asked) and (planned or loaded.context >= asked.context)


def suits(loaded: EngineRequest, asked: EngineRequest) -> bool:
    """Say whether nothing would be gained by loading the engine again.

    One that had to step down would only run out of memory again.
    """
    is_worse = asked.speed > MUCH_FASTER * loaded.speed or asked.launch.sees > loaded.launch.sees
    could_gain = is_worse and not loaded.steps_down
    return serves(loaded, asked) and loaded.slots >= asked.slots and not could_gain and loaded.tuning == asked.tuning


def in_the_way(asked: EngineRequest, loaded: Sequence[EngineRequest]) -> list[int]:
    """Return the indexes of the loaded engines that must be unloaded to make room, preferring the earlier ones."""

    def takes(other: EngineRequest, memory: str) -> int:
        is_apart = memory != RAM and other.cards and asked.cards and other.cards.isdisjoint(asked.cards)
        return 0 if is_apart else other.needs.get(memory, 0)

    def fits(beside: Sequence[EngineRequest]) -> bool:
        taken = {memory: sum(takes(other, memory) for other in beside) for memory in asked.needs}
        return all(not size or size + asked.needs[memory] <= asked.room[memory] for memory, size in taken.items())

    staying: list[int] = []
    for at in reversed(range(len(loaded))):
        if fits([loaded[each] for each in (*staying, at)]):
            staying.append(at)
    return [at for at in range(len(loaded)) if at not in staying]
