"""From a host and a model's geometry to a launch plan. Nothing here touches the machine."""

import itertools
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from inhouse.hardware.gpu import Gpu
from inhouse.hardware.host import Host
from inhouse.models import memory
from inhouse.models.memory import MIB, Load, cache_types
from inhouse.models.metadata.geometry import Geometry
from inhouse.models.metadata.shape import Shape
from inhouse.models.profile import AGENT_CONTEXT
from inhouse.serving.planning.estimates import gains_by_drafting
from inhouse.serving.planning.kinds import LLAMA_SERVER, EngineName, can_use
from inhouse.serving.planning.layout import Layout
from inhouse.serving.planning.plan import Budget, Plan
from inhouse.serving.planning.priorities import ROOMY, best_first
from inhouse.serving.planning.whole_layout import WholeLayout

LONG_CONTEXTS = (131072, 98304, 65536, 49152)
LAST_RESORTS = (16384, 8192, 4096)
EXPERT_BATCH = 2048
"""How many tokens to read at once where experts are in RAM, since each batch copies them all to the card.

llama.cpp's own presets for gpt-oss have the same.
"""
STEP = 0.9
MAX_PROMPT_CACHE = 8192 * MIB
MAX_MAPPED = 2048 * MIB


def plan(
    host: Host, geometry: Geometry, context: int | None = None, slots: int = 1, engine: EngineName = LLAMA_SERVER
) -> Plan | None:
    """Return the best launch that fits in what is free, or None.

    It has up to `slots`, and as much of `context` as can be used.
    """
    fitting = (each for each in _launches(host, geometry, context, slots, engine) if each.ram.spare >= 0)
    return next((with_prompt_cache(each, geometry.shape, clients_prompts(each)) for each in fitting), None)


def step_down(host: Host, geometry: Geometry, failed: Plan, context: int | None = None) -> Plan | None:
    """Return the best launch that takes a tenth less than `failed` of its cards, or of the RAM if it has none.

    Only here is an agent's context shortened unasked. vLLM on a card has steps of its own.
    """
    if failed.engine == "vllm" and failed.cards:
        return WholeLayout(host, geometry, failed.engine).step_down(failed, may_shorten=not context)

    def less(budget: Budget) -> int:
        return budget.margin + int(STEP * budget.used)

    room = {card.gpu: less(card.budget) for card in failed.cards}
    gpus = tuple(replace(gpu, memory_free=room[gpu]) for gpu in host.gpus if gpu in room)
    tighter = replace(host, gpus=gpus) if gpus else replace(host, gpus=(), ram_free=less(failed.ram))
    shorter = [] if context else [size for size in LAST_RESORTS if size < least_context(geometry.shape)]
    plans = (plan(tighter, geometry, size, failed.load.slots, failed.engine) for size in (context, *shorter))
    if found := next(filter(None, plans), None):
        real = {replace(gpu, memory_free=free): gpu for gpu, free in room.items()}
        return replace(found, cards=tuple(replace(card, gpu=real[card.gpu]) for card in found.cards))
    return None


def smallest(host: Host, geometry: Geometry, context: int | None = None, engine: EngineName = LLAMA_SERVER) -> Plan:
    """Return the launch that takes the least memory, whether or not it fits."""
    context = least_context(geometry.shape, context)
    if engine != LLAMA_SERVER:
        return WholeLayout(host, geometry, engine).smallest(usable(host, engine), context)
    return Layout(host, geometry, Load(context, cache_types(geometry.shape)[-1])).on(())


def least_context(shape: Shape, asked: int | None = None, slots: int = 1) -> int:
    """Return the context that was `asked` for, or else what an agent needs.

    No request can use more than the model was trained on.
    """
    size, sharing = (asked, slots) if asked else (AGENT_CONTEXT, 1)
    return min(size, shape.context * sharing or size)


def usable(host: Host, engine: EngineName = LLAMA_SERVER) -> list[Gpu]:
    """Return the cards that one engine takes together, roomiest first. A real card wins over an integrated one."""
    gpus = [gpu for gpu in host.gpus if can_use(engine, gpu)]
    gpus = sorted([gpu for gpu in gpus if not gpu.integrated] or gpus, key=lambda gpu: -gpu.memory_free)
    return [gpu for gpu in gpus if gpu.kind == gpus[0].kind]


def _launches(
    host: Host, geometry: Geometry, context: int | None, most_slots: int, engine: EngineName
) -> Iterator[Plan]:
    """Yield possible launches, best first.

    A model that is wholly on the cards comes first, and the cache's precision counts last.
    """
    shape = geometry.shape
    gpus = usable(host, engine)
    types = cache_types(geometry.shape)
    least = least_context(shape, context)
    longer = [] if context else [min(size, shape.context) for size in LONG_CONTEXTS if shape.context > least]
    slot_counts = [most_slots >> halvings for halvings in range(most_slots.bit_length())]
    if engine != LLAMA_SERVER:
        yield from WholeLayout(host, geometry, engine).launches(gpus, (*longer, least), slot_counts)
        return
    shared = {slots: least_context(shape, context, slots) for slots in slot_counts}  # Its slots have one context.
    if gpus:
        wanted = [Load(size, kind, slots) for slots in shared for size in (*longer, shared[slots]) for kind in types]
        drafting = [replace(load, drafter=True) for load in wanted] if geometry.drafter else []
        if geometry.head and gains_by_drafting(shape, gpus):
            drafting += [replace(load, draft_head=True) for load in wanted]
        wholes = (Layout(host, geometry, load).on(gpus) for load in best_first(drafting + wanted))
        yield from (whole for whole in wholes if whole.placement == "gpu")
        tight = [Layout(host, geometry, Load(size, types[-1], slots)) for slots, size in shared.items()]
        if any(geometry.experts):
            for layout in tight:
                load = layout.load
                sizes = (*(size for size in longer if size <= ROOMY), load.context)
                batches = (load.batch,) if gpus[0].shares_ram else (EXPERT_BATCH, load.batch)
                for size, batch in itertools.product(sizes, batches):
                    ample = replace(layout, load=replace(load, context=size, batch=batch))
                    if found := _without_experts(ample, gpus):
                        yield found
        for layout in tight:
            split = layout.on(gpus)
            if split.cards:
                yield split
    for slots, size in shared.items():
        # A CPU decodes faster without flash attention, but then holds every score of a batch at once.
        quickest = Load(size, "f16", slots, flash_attention=False, mapped=geometry.size < MAX_MAPPED)
        loads = [quickest, replace(quickest, mapped=False), *(Load(size, kind, slots) for kind in types)]
        yield from (Layout(host, geometry, load).on(()) for load in loads)


def _without_experts(layout: Layout, gpus: list[Gpu]) -> Plan | None:
    """Return a plan with every layer on the cards, and as few layers' experts in RAM as will do."""
    counts = range(1, layout.geometry.shape.layers + 1)
    at = bisect_left(counts, True, key=lambda count: not layout.on(gpus, count).layers_in_ram)
    return layout.on(gpus, counts[at]) if at < len(counts) else None


def clients_prompts(launch: Plan) -> int:
    """Return how many prompts to keep in RAM for a server's clients, which take turns.

    On a CPU, only its slots keep them.
    """
    return 2 if launch.load.slots > 1 and launch.cards and launch.engine == LLAMA_SERVER else 0


def with_prompt_cache(launch: Plan, shape: Shape, contexts: int) -> Plan:
    """Add up to `contexts` contexts' worth of RAM to the plan, to keep the prompts that others have displaced."""
    if not contexts:
        return launch
    context = sum(memory.cache(shape, launch.load, layer) for layer in range(shape.layers))
    states = memory.checkpoint(shape, launch.load) * (1 + launch.checkpoints)
    context += states
    # The engine puts a prompt away before it takes another out, and each has all its states however short it is.
    size = min(contexts * context + states, launch.ram.spare // 2, MAX_PROMPT_CACHE) // MIB * MIB
    if not size or size < context // 4:
        return launch
    return replace(launch, prompt_cache=size, ram=replace(launch.ram, parts={**launch.ram.parts, "prompt cache": size}))
