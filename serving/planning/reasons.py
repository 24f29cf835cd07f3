"""Why a plan is as it is, in words."""

from collections.abc import Iterator

from inhouse.hardware.host import Host
from inhouse.hardware.units import in_units
from inhouse.models.metadata.geometry import Geometry
from inhouse.models.metadata.shape import Shape
from inhouse.serving.planning.estimates import gains_by_drafting
from inhouse.serving.planning.kinds import LLAMA_SERVER
from inhouse.serving.planning.picks import room_on
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.planner import LONG_CONTEXTS, usable
from inhouse.serving.planning.priorities import ROOMY


def compromises(host: Host, plan: Plan, slots: int) -> Iterator[str]:
    """Yield a sentence for each way in which the plan falls short. These are shown at every launch."""
    if host.gpus and not usable(host, plan.engine):
        yield f"{plan.engine} cannot use the {host.gpus[0].name}, so it runs on the CPU. {LLAMA_SERVER} can."
    elif host.gpus and plan.placement != "gpu":
        outcome = {
            "experts in RAM": f"the experts of {plan.experts_in_ram} layers stay in RAM",
            "layers in RAM": f"{plan.layers_in_ram} layers run on the CPU, which is slow",
            "cpu": "it runs on the CPU",
        }[plan.placement]
        yield f"The model does not fit wholly on the GPU, so {outcome}: {' and '.join(map(room_on, usable(host)))}."
    if slots > 1 and plan.engine not in (LLAMA_SERVER, "vllm"):
        yield f"{plan.engine} answers one request at a time. The others wait their turn."
    elif plan.load.slots < slots:
        yield f"Memory allows {plan.load.slots} of the {slots} requests at once. The others wait their turn."
    if plan.load.eager:
        yield "vLLM runs without CUDA graphs, which saves memory and is slower."
    if plan.ram.spare < 0:
        yield f"This is {in_units(-plan.ram.spare)} more than the RAM has room for. The overcommit setting allows it."


def reasons(host: Host, geometry: Geometry, plan: Plan, context: int | None, slots: int) -> Iterator[str]:
    """Yield the sentences that explain the whole plan."""
    shape = geometry.shape
    load = plan.load
    if plan.engine == "vllm" and plan.cards:
        text = "vLLM has room for the whole model, and takes only what is free of the card."
        if len(plan.cards) > 1:
            text += f" Each of {len(plan.cards)} cards holds a share of every layer."
        yield text
    elif plan.placement == "gpu":
        shares = [f"{card.layers} layers on the {card.gpu.name}" for card in plan.cards]
        yield f"Every layer fits on the GPU{': ' + ', then '.join(shares) if len(shares) > 1 else ''}."
    elif not host.gpus:
        yield "There is no GPU to use, so it runs on the CPU."
    yield from compromises(host, plan, slots)
    yield _context(shape, plan, context)
    if load.cache_type == "f32":
        yield "Weights and cache are widened to 32 bits, since this engine is slow with 16 on this processor."
    elif load.cache_type != "f16":
        yield f"The cache is {load.cache_type}, about half the size of f16, which leaves room for the rest."
    if not plan.cards and plan.engine == LLAMA_SERVER:
        yield (
            "Flash attention is on, since the scores of a whole batch would not fit."
            if load.flash_attention
            else "Flash attention is off, since a CPU decodes faster without it."
        )
    if load.mapped and plan.ram.parts.get("weights", 0) > geometry.size:
        yield "So small a file is mapped, to start sooner. The weights that the CPU rearranges are counted twice."
    growing = sum(1 for layer in range(shape.layers) if shape.cached(layer) and not shape.slides(layer))
    if growing < shape.layers:
        text = f"Only {growing} of its {shape.layers} layers have a cache that grows with the context."
        if plan.checkpoints:
            text += f" The others are wound back from checkpoints, of which a slot has {plan.checkpoints}."
        yield text
    if plan.prompt_cache:
        yield f"{in_units(plan.prompt_cache)} of RAM keeps the prompts that take turns."
    if load.draft:
        yield f"Where a reply copies earlier text, up to {load.draft} tokens are guessed ahead and checked at once."
    if load.drafter:
        yield f"A separate drafter guesses {load.guesses} tokens ahead, as inhouse bench --tune found best."
    elif load.draft_head:
        yield f"The model's own draft head guesses {load.guesses} tokens ahead."
    elif (
        geometry.head
        and plan.engine in (LLAMA_SERVER, "vllm")
        and gains_by_drafting(shape, [card.gpu for card in plan.cards])
    ):
        yield "The model's draft head, which can double the speed, is off. A shorter --context may make room for it."
    if plan.expert_cache:
        yield f"{in_units(plan.expert_cache)} of the card keeps the experts that were used last."
    if geometry.vision:
        yield sight(plan)
    peaks = [card.gpu.bandwidth for card in plan.cards]
    if plan.placement != "gpu":
        peaks.append(host.bandwidth)
    yield f"The speed is a rough guess, from memory of {' and '.join(f'{peak / 1e9:.0f}' for peak in peaks)} GB/s."
    if not geometry.exact and plan.engine == LLAMA_SERVER:
        yield "The weights are estimated from the model's size. A launch plans again from the file itself."


def sight(plan: Plan) -> str:
    """Return what seeing images costs a model that can, or why it does not see."""
    size = in_units(plan.sight)
    if plan.seeing_card:
        return f"Seeing images takes {size}, with the encoder on the GPU."
    if plan.sight and plan.cards:
        return f"Seeing images takes {size} of RAM, and is slow. A shorter --context may make room on the GPU."
    if plan.sight:
        return f"Seeing images takes {size} of RAM."
    if plan.engine not in (LLAMA_SERVER, "vllm"):
        return f"{plan.engine} cannot show the model images. {LLAMA_SERVER} can."
    return "The model sees no images. That takes the setting sight, and spare memory on one host: lower --context."


def _context(shape: Shape, plan: Plan, asked: int | None) -> str:
    size = plan.load.context
    if asked and asked > shape.context > 0:
        return f"No request gets more than the {shape.context:,} tokens that the model was trained on."
    if asked:
        return "The context is the one that was asked for."
    if size == shape.context:
        return "The context is all that the model was trained on."
    if plan.placement != "gpu":
        return "The context is what an agent needs. A longer one would be slow to read here."
    if size == max(LONG_CONTEXTS):
        return "The context is the longest that is planned unasked. For more, give --context."
    if plan.load.guesses and size >= ROOMY:
        return "A longer context would leave no room for drafting. For one all the same, give --context."
    return "The next longer context would not fit."
