"""Putting a model's layers on a host's devices, and counting what each then holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from inhouse.hardware.gpu import Gpu
from inhouse.hardware.host import Host
from inhouse.models import memory
from inhouse.models.memory import MIB, Load
from inhouse.models.metadata.geometry import Geometry
from inhouse.serving.planning import estimates
from inhouse.serving.planning.plan import Budget, Card, Plan

CARD_MARGIN = 1024 * MIB
"""What a plan leaves free on a card, for a desktop that grows and for the estimate's error.

llama.cpp's own fitting leaves the same.
"""
RAM_MARGIN = 512 * MIB
"""What a plan leaves free of the RAM, for inhouse itself and the agent's commands."""
PIPELINE_COPIES = 4
"""How many copies of the inputs the engine keeps on each card when it has several."""


@dataclass(frozen=True)
class Layout:
    host: Host
    geometry: Geometry
    load: Load

    def on(self, gpus: Sequence[Gpu], experts_in_ram: int = 0) -> Plan:
        """Return a plan that fills the cards in turn from the output down, and leaves the rest in RAM.

        The cards are never overfilled. The RAM may be.
        """
        for some in (gpus[:1], gpus) if len(gpus) > 1 else (gpus,):
            plan = self._filled(some, experts_in_ram, self.geometry.experts[:experts_in_ram])
            if not plan.layers_in_ram:
                return plan
        return self._filled(gpus, experts_in_ram, self.geometry.layers + self.geometry.experts)

    def _filled(self, gpus: Sequence[Gpu], experts_in_ram: int, in_ram: Sequence[int]) -> Plan:
        shape = self.geometry.shape
        load = self.load
        compute = memory.inputs(shape, load) * (PIPELINE_COPIES if len(gpus) > 1 else 1)
        compute += memory.scratch(shape, load, on_gpu=True)
        compute += max(in_ram, default=0) // 2  # To read a prompt, a card borrows each tensor that is in RAM in turn.
        cards: list[Card] = []
        end = len(self._layers)
        seconds = 0.0
        for gpu in gpus:
            parts = Counter(compute=compute, engine=memory.DRIVER)
            start = end
            room = gpu.memory_free - CARD_MARGIN - parts.total()
            while start:
                more = self._parts(start - 1, experts_in_ram)
                if more.total() > room:
                    break
                start -= 1
                room -= more.total()
                parts.update(more)
            if start < end:
                budget = Budget(gpu.name, gpu.memory, gpu.memory_free, CARD_MARGIN, +parts)
                layers = end - start
                if not cards:  # The card with the output also has the layers for drafting.
                    layers += shape.drafting
                cards.insert(0, Card(gpu, layers, budget))
                seconds += self._read(range(start, end), experts_in_ram) / gpu.bandwidth
                end = start
        moved = sum(self.geometry.experts[end:experts_in_ram])
        seconds += (self._read(range(end), 0) + moved * self._active) / self.host.bandwidth
        whole_on = [] if end or moved else [card.gpu for card in cards]
        return Plan(
            self.load,
            tuple(cards),
            Budget("RAM", self.host.ram, self.host.ram_free, RAM_MARGIN, self._in_ram(end, moved, cards)),
            layers_in_ram=end,
            experts_in_ram=experts_in_ram if moved else 0,
            threads=self.host.cores,
            checkpoints=self._checkpoints,
            prompt_cache=0,
            speed=estimates.decoding(shape, load, whole_on, seconds),
            reading_speed=estimates.reading(shape, whole_on),
        )

    def _in_ram(self, layers: int, experts: int, cards: Sequence[Card]) -> Counter[str]:
        shape = self.geometry.shape
        load = self.load
        parts = Counter(weights=self.geometry.embedding + experts, engine=memory.process(shape, load))
        for layer in range(layers):
            parts.update(self._parts(layer, 0))
        if not cards:
            parts["weights"] = self._weights_for_the_cpu
        parts["compute"] = memory.inputs(shape, load) * (PIPELINE_COPIES if len(cards) > 1 else 1)
        if layers or experts:
            parts["compute"] += memory.scratch(shape, load, on_gpu=False)
        parts["checkpoints"] = memory.checkpoint(shape, load) * self._checkpoints * load.slots
        parts["speculation"] += memory.speculation_in_ram(shape, load, on_gpu=bool(cards))
        if any(not card.gpu.shares_ram for card in cards):
            parts["engine"] += memory.DRIVER
        parts["on the GPU"] = sum(card.budget.used for card in cards if card.gpu.shares_ram)
        return +parts

    @cached_property
    def _layers(self) -> list[tuple[int, int, int]]:
        """Return the bytes of each layer's own weights, its experts and its cache. The last is the output."""
        geometry = self.geometry
        shape = self.geometry.shape
        load = self.load
        states = load.slots * (1 + load.guesses)
        caches = (memory.cache(shape, load, at) + memory.state(shape, at) * states for at in range(shape.layers))
        return [*zip(geometry.layers, geometry.experts, caches, strict=True), (geometry.output, 0, 0)]

    def _parts(self, layer: int, experts_in_ram: int) -> Counter[str]:
        """Return the bytes that one layer puts on its device, by purpose."""
        own, experts, cache = self._layers[layer]
        weights = own + experts if layer >= experts_in_ram else own
        speculation = self._beside_the_output if layer == self.geometry.shape.layers else 0
        return Counter(weights=weights, cache=cache, speculation=speculation)

    @cached_property
    def _beside_the_output(self) -> int:
        """Return the bytes that speculation adds to the device that holds the output layer."""
        geometry = self.geometry
        size = memory.speculation_at_output(geometry.shape, self.load)
        if self.load.draft_head:
            size += geometry.head
        if self.load.drafter and geometry.drafter:
            size += geometry.drafter.size + memory.drafter(geometry.shape, self.load, geometry.drafter.shape)
        return size

    def _read(self, layers: range, experts_in_ram: int) -> float:
        """Return the bytes of weights that one token passes through."""
        total = 0.0
        for layer in layers:
            own, experts, _ = self._layers[layer]
            total += own + experts * self._active if layer >= experts_in_ram else own
        return total

    @property
    def _active(self) -> float:
        """Return the share of the experts that one token uses."""
        return min(1, self.geometry.shape.experts_used / (self.geometry.shape.experts or 1))

    @property
    def _checkpoints(self) -> int:
        """Return how many checkpoints a slot keeps.

        The engine makes two near the end of each prompt, and its default of 32 costs gigabytes.
        """
        return 4 if self.load.slots == 1 else 2

    @property
    def _weights_for_the_cpu(self) -> int:
        """Return the bytes of RAM that the weights take without a GPU, including the copies that the CPU rearranges.

        Plain x86 rearranges only weights of four bits or fewer. Other processors may rearrange any.
        """
        geometry = self.geometry
        shape = self.geometry.shape
        plain = self.host.machine == "x86_64" and "amx_int8" not in self.host.cpu.instruction_sets
        if self.load.mapped:
            return geometry.size + (geometry.narrow if plain else geometry.size)
        is_output_rearranged = not plain or 8 * geometry.tied < 5 * shape.vocabulary * shape.width
        return geometry.size + geometry.tied if is_output_rearranged else geometry.size
