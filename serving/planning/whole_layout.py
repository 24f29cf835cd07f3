"""Memory for the engines that keep a whole model on one kind of device: vLLM, and the worker's three."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from inhouse.hardware.gpu import Gpu
from inhouse.hardware.host import Host
from inhouse.models import memory
from inhouse.models.memory import FLOAT, MIB, CacheType, Load
from inhouse.models.metadata.geometry import Geometry
from inhouse.serving.planning import estimates
from inhouse.serving.planning.kinds import EngineName
from inhouse.serving.planning.layout import CARD_MARGIN, RAM_MARGIN, Layout
from inhouse.serving.planning.plan import Budget, Card, Plan
from inhouse.serving.planning.priorities import best_first

PROGRAM = {"vllm": 2400 * MIB, "mlx": 200 * MIB, "transformers": 560 * MIB, "llama-cpp-python": 40 * MIB}
"""The bytes of RAM that Python and each engine's libraries take.

They are fitted to launches of a small model on a CPU.
"""
PER_TOKEN_OF_VOCABULARY = 1500
VLLM_OVERHEAD = 3072 * MIB
"""The bytes that vLLM itself takes on each card.

Public logs show 1.8 to 3.4 GiB with a cold compile cache, the most with a larger batch than ours.
"""
VLLM_BLOCK = 2048
"""How many tokens of cache vLLM needs to spare."""
VLLM_STATES = 3
"""How many copies of a recurrent state a request holds in vLLM."""
VLLM_SHORTEST = 4096
"""The shortest context that is tried after memory has run out."""
VLLM_IMAGE_CACHE = 512 * MIB
"""The bytes of RAM in which each of vLLM's two processes keeps prepared images. Its default is 4 GiB."""
FP8_CAPABILITY = (8, 9)
WORKER_CHECKPOINTS = 4
MLX_FUSED_HEADS = (64, 80, 128)
"""The head sizes for which MLX fuses attention.

For others, such as Qwen3.5's, it holds every score of a batch at once.
"""


@dataclass(frozen=True)
class WholeLayout:
    host: Host
    geometry: Geometry
    engine: EngineName
    sees: bool = False

    def launches(self, gpus: Sequence[Gpu], contexts: Sequence[int], slot_counts: Sequence[int]) -> Iterator[Plan]:
        """Yield the launches that fit the cards, best first.

        `contexts` stand longest first, and a CPU gets the last.
        """
        loads = [
            self._load(gpus, context, kind, slots)
            for slots in (slot_counts if self.engine == "vllm" else [1])
            for context in (contexts if gpus else contexts[-1:])
            for kind in self._cache_types(gpus)
        ]
        can_draft = self.engine == "vllm" and self.geometry.head and self.host.nodes == 1
        if can_draft and estimates.gains_by_drafting(self.geometry.shape, gpus):
            loads += [replace(load, draft_head=True) for load in loads]
        plans = (self.on(some, load) for load in best_first(loads) for some in self._groups(gpus))
        yield from (plan for plan in plans if all(card.budget.spare >= 0 for card in plan.cards))

    def step_down(self, failed: Plan, *, may_shorten: bool) -> Plan | None:
        """Return a launch of vLLM that takes less of its cards than `failed`, or None.

        The weights cannot shrink. So CUDA graphs, the draft head and the cache beyond one request's go first, and then
        half of the context at a time.
        """
        load = failed.load
        if not load.eager:
            load = replace(load, eager=True, draft_head=False)
        elif may_shorten and load.context // 2 >= VLLM_SHORTEST:
            load = replace(load, context=load.context // 2)
        else:
            return None
        return self.on([card.gpu for card in failed.cards], load)

    def smallest(self, gpus: Sequence[Gpu], context: int) -> Plan:
        return self.on(self._groups(gpus)[-1], self._load(gpus, context, self._cache_types(gpus)[-1], 1))

    def on(self, gpus: Sequence[Gpu], load: Load) -> Plan:
        """Return the plan for `load` on exactly these cards. For a cluster, it is one host's share."""
        shape = self.geometry.shape
        parts = self._parts(load, gpus)
        cards = tuple(
            Card(gpu, shape.layers + 1, Budget(gpu.name, gpu.memory, gpu.memory_free, CARD_MARGIN, parts))
            for gpu in gpus
        )
        ram = Counter[str]() if gpus else parts.copy()
        ram["engine"] += PROGRAM[self.engine] + PER_TOKEN_OF_VOCABULARY * shape.vocabulary
        ram["engine"] += sum(2 * memory.DRIVER for gpu in gpus if not gpu.shares_ram)
        if self.sees:
            ram["sight"] += 2 * VLLM_IMAGE_CACHE
        ram["on the GPU"] = sum(card.budget.used for card in cards if card.gpu.shares_ram)
        active = min(1, shape.experts_used / (shape.experts or 1))
        read = (self.geometry.output + sum(self.geometry.layers) + active * sum(self.geometry.experts)) * _widened(load)
        bandwidth = min(gpu.bandwidth for gpu in gpus) * len(gpus) ** 0.5 if gpus else self.host.bandwidth
        return Plan(
            load,
            cards,
            Budget("RAM", self.host.ram, self.host.ram_free, RAM_MARGIN, +ram),
            layers_in_ram=0 if gpus else shape.layers + 1,
            experts_in_ram=0,
            threads=self.host.cores,
            checkpoints=0 if self.engine == "vllm" else WORKER_CHECKPOINTS,
            prompt_cache=0,
            speed=estimates.decoding(shape, load, gpus, read / bandwidth),
            engine=self.engine,
        )

    def _load(self, gpus: Sequence[Gpu], context: int, kind: CacheType, slots: int) -> Load:
        is_fused = bool(gpus) and (self.engine != "mlx" or self.geometry.shape.head in MLX_FUSED_HEADS)
        return Load(context, kind, slots, flash_attention=is_fused or kind == "q8_0")

    def _parts(self, load: Load, gpus: Sequence[Gpu]) -> Counter[str]:
        """Return the bytes that each device holds, by purpose."""
        shape = self.geometry.shape
        layers = range(self.geometry.shape.layers)
        # Transformers may load a model for images, though it is given none.
        weights = (self.geometry.size + (self.geometry.vision if self.engine == "transformers" else 0)) * _widened(load)
        cache = sum(memory.cache(shape, load, at) for at in layers)
        checkpoints = WORKER_CHECKPOINTS * memory.checkpoint(shape, load)
        if self.engine == "llama-cpp-python" and not gpus:
            parts = Counter(Layout(self.host, self.geometry, load).on(()).ram.parts)
            return Counter({**parts, "checkpoints": checkpoints, "engine": 0})
        state = sum(memory.state(shape, at) for at in layers)
        batch = memory.inputs(shape, load)
        batch += memory.scratch(shape, load, on_gpu=bool(gpus) and load.cache_type == "q8_0")
        if self.engine != "vllm":
            batch += cache // max(1, shape.layers)  # A layer's cache is copied when it grows.
            parts = Counter(weights=weights, cache=cache + state, checkpoints=checkpoints)
            return +(parts + Counter(compute=batch, engine=memory.DRIVER if gpus else 0))
        ways = max(1, len(gpus))
        nodes = self.host.nodes
        if load.draft_head:
            cache += shape.drafting * max(memory.cache(shape, load, at) for at in layers)
        # Cards share out the heads of the cache, and copy those that do not go round.
        cache //= min(ways, max(1, *map(shape.kv_heads_of, (0, *layers)))) * nodes
        states = (VLLM_STATES + load.guesses) * state * load.slots // (ways * nodes)
        least = cache * (load.cells + VLLM_BLOCK) // load.cells + states
        # Pipeline stages are uneven: the first has the embedding, and the last the output.
        ends = max(self.geometry.embedding, self.geometry.output) * _widened(load) if nodes > 1 else 0
        parts = Counter(weights=(weights // nodes + ends) // ways, cache=least)
        parts["compute"] = VLLM_OVERHEAD if gpus else 8 * load.batch * FLOAT * (shape.feed_forward + shape.width)
        if load.draft_head:  # It is built with a 16-bit embedding of its own, before it is given the model's.
            parts["speculation"] = (self.geometry.head + 2 * shape.vocabulary * shape.width) // ways
        if self.sees:
            parts["sight"] = self.geometry.vision * _widened(load) + memory.image_scratch(load)
        spare = min((gpu.memory_free - CARD_MARGIN - parts.total() for gpu in gpus if not gpu.shares_ram), default=0)
        if not load.eager:
            parts["cache"] += max(0, min(spare, cache * (load.slots - 1)))
        return parts

    def _groups(self, gpus: Sequence[Gpu]) -> list[Sequence[Gpu]]:
        """Return the sets of cards to try, the smallest first.

        Tensor parallelism needs a number that divides the heads.
        """
        if self.engine != "vllm" or not gpus:
            return [gpus[:1]]
        shape = self.geometry.shape
        cached = max(1, *map(shape.kv_heads_of, range(shape.layers + 1)))
        counts = [n for n in range(1, len(gpus) + 1) if shape.heads % n == 0 and 0 in (cached % n, n % cached)]
        return [gpus[:count] for count in (counts[-1:] if self.host.nodes > 1 else counts)]

    def _cache_types(self, gpus: Sequence[Gpu]) -> list[CacheType]:
        """Return the cache types to try, the most precise first.

        Most processors have no 16-bit arithmetic, so weights and cache are widened for them.
        """
        if self.engine == "llama-cpp-python":
            return memory.cache_types(self.geometry.shape)
        if not gpus:
            has_bf16 = not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(self.host.cpu.instruction_sets)
            return ["f16"] if has_bf16 and self.engine != "mlx" else ["f32"]
        has_fp8 = self.engine == "vllm" and all(gpu.compute_capability >= FP8_CAPABILITY for gpu in gpus)
        return ["f16", "fp8"] if has_fp8 else ["f16"]


def _widened(load: Load) -> int:
    """Return the factor by which the weights grow when they are loaded."""
    return 2 if load.cache_type == "f32" else 1
