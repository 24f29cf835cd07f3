"""Making a llama-server launch quicker with the memory that its plan leaves over. Nothing here touches the machine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from inhouse.hardware.host import Host
from inhouse.models.memory import MIB, PADDING, checkpoint
from inhouse.models.metadata.geometry import Geometry
from inhouse.serving.planning.kinds import LLAMA_SERVER
from inhouse.serving.planning.layout import Layout
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.planner import clients_prompts, with_prompt_cache

USUAL_DRAFT = 48
"""How many tokens the engine drafts by default."""
SHORT_DRAFT = 15
"""How many tokens to draft on a CPU, which checks them and the token before them in one block of 16."""
CARD_BATCH = 1024
"""How many tokens a card reads at once if there is room. The quickest public launch on an RTX 4090 has this."""
ROUND = 2048
"""How many cells of the cache take a page of 4 KiB in each row."""


@dataclass(frozen=True)
class Tuning:
    """Settings that override the planner's choices. Those that are None are left to it."""

    threads: int | None = None
    batch: int | None = None
    flash_attention: bool | None = None
    draft: int | None = None
    draft_head: bool | None = None
    drafter: bool = False
    """Whether the model's separate drafter takes the place of its draft head."""
    expert_cache: bool = False
    """Whether all experts stay in RAM, and the card keeps those that were used last.

    The engine copies every other one to the card as it is needed, so only a measurement can tell whether that pays.
    """

    def without_speculation(self) -> "Tuning":
        return replace(self, draft=0, draft_head=False, drafter=False)


def tuned(host: Host, geometry: Geometry, plan: Plan, tuning: Tuning) -> Plan:
    """Return the plan with as much of `tuning` as fits.

    No layer leaves a card for it, and the context and the slots stay.
    """
    if plan.engine == LLAMA_SERVER:
        variants = _variants(host, geometry, plan, tuning)
        if tuning.expert_cache:
            variants = (_with_expert_cache(host, geometry, each) for each in variants)
        fitting = (each for each in variants if each.ram.spare >= 0)
        plan = next((with_prompt_cache(each, geometry.shape, _prompts_to_keep(each)) for each in fitting), plan)
    return replace(plan, threads=tuning.threads or plan.threads)


def _variants(host: Host, geometry: Geometry, plan: Plan, tuning: Tuning) -> Iterator[Plan]:
    """Yield the plan with all of the tuning, and then with less and less of it."""
    plain = plan.load
    may_choose = tuning.flash_attention is not None and plain.cache_type == "f16"  # A quantised cache needs it.
    flash_attention = bool(tuning.flash_attention) if may_choose else plain.flash_attention
    # Where weights are in RAM, checking several tokens costs several times as much, and a head guesses at every token.
    wants_head = plan.placement == "gpu" if tuning.draft_head is None else tuning.draft_head
    has_head = wants_head and geometry.head > 0 and not plain.drafter
    draft = _draft_for(geometry, plan) if tuning.draft is None else tuning.draft
    is_on_cards = plan.placement == "gpu" and all(card.gpu.kind != "metal" for card in plan.cards)
    batch = tuning.batch or (CARD_BATCH if is_on_cards else plain.batch)
    wanted = replace(plain, batch=batch, flash_attention=flash_attention)
    for head, length in ((has_head, draft), (has_head, 0), (False, draft), (False, 0)):
        for load in (wanted, plain):
            # Without flash attention, rows of values lie a context apart. At a round distance they crowd a CPU's cache.
            is_crowded = plan.layers_in_ram and not load.flash_attention and load.cells % ROUND == 0
            for spare in (PADDING, 0) if is_crowded else (0,):
                layout = Layout(host, geometry, replace(load, draft=length, draft_head=head, spare_cells=spare))
                variant = layout.on([card.gpu for card in reversed(plan.cards)], plan.experts_in_ram)
                if variant.layers_in_ram == plan.layers_in_ram:
                    yield variant


def _with_expert_cache(host: Host, geometry: Geometry, plan: Plan) -> Plan:
    """Return the plan with all experts in RAM and the rest of its card as their cache, or as it is if it cannot be."""
    if plan.placement != "experts in RAM" or len(plan.cards) > 1 or plan.cards[0].gpu.shares_ram:
        return plan
    emptied = Layout(host, geometry, plan.load).on([plan.cards[0].gpu], geometry.shape.layers)
    if emptied.layers_in_ram or emptied.ram.spare < 0:
        return plan
    (card,) = emptied.cards
    size = card.budget.spare // MIB * MIB
    budget = replace(card.budget, parts={**card.budget.parts, "expert cache": size})
    return replace(emptied, cards=(replace(card, budget=budget),), expert_cache=size, speed=plan.speed)


def _draft_for(geometry: Geometry, plan: Plan) -> int:
    """Return how many tokens to draft.

    A CPU pays for each wrong token, so it guesses less. That does not help where a wrong guess has other experts read,
    or a recurrent state put back.
    """
    is_plain = not (geometry.shape.experts or checkpoint(geometry.shape, plan.load))
    return SHORT_DRAFT if is_plain and plan.layers_in_ram else USUAL_DRAFT


def _prompts_to_keep(plan: Plan) -> int:
    """Return how many displaced prompts to keep in RAM.

    A run comes back to a prompt after a sub-agent, and after an attempt that went another way.

    On a CPU that would set aside a second cache in the RAM that the model needs, which most runs never use.
    """
    if plan.load.slots > 1:
        return clients_prompts(plan)
    return 1 if plan.cards else 0
