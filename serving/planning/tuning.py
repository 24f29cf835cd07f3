"""Making a llama-server launch quicker with the memory that its plan leaves over. Nothing here touches the machine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from inhouse.hardware.host import Host
from inhouse.models.memory import PADDING, checkpoint
from inhouse.models.metadata.geometry import Geometry
from inhouse.serving.planning.kinds import LLAMA_SERVER
from inhouse.serving.planning.layout import Layout
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.planner import clients_prompts, with_prompt_cache

USUAL_DRAFT = 48
"""How many tokens the engine drafts by default."""
SHORT_DRAFT = 15
"""How many tokens to draft on a CPU, which checks them and the token before them in one block of 16."""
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


def tuned(host: Host, geometry: Geometry, plan: Plan, tuning: Tuning) -> Plan:
    """Return the plan with as much of `tuning` as fits.

    No layer leaves a card for it, and the context and the slots stay.
    """
    if plan.engine == LLAMA_SERVER:
        fitting = (each for each in _variants(host, geometry, plan, tuning) if each.ram.spare >= 0)
        plan = next((with_prompt_cache(each, geometry.shape, _prompts_to_keep(each)) for each in fitting), plan)
    return replace(plan, threads=tuning.threads or plan.threads)


def _variants(host: Host, geometry: Geometry, plan: Plan, tuning: Tuning) -> Iterator[Plan]:
    """Yield the plan with all of the tuning, and then with less and less of it."""
    plain = plan.load
    may_choose = tuning.flash_attention is not None and plain.cache_type == "f16"  # A quantised cache needs it.
    flash_attention = bool(tuning.flash_attention) if may_choose else plain.flash_attention
    # Where weights are in RAM, checking several tokens costs several times as much, and a head guesses at every token.
    wants_head = plan.placement == "gpu" if tuning.draft_head is None else tuning.draft_head
    has_head = wants_head and geometry.head > 0
    draft = _draft_for(geometry, plan) if tuning.draft is None else tuning.draft
    wanted = replace(plain, batch=tuning.batch or plain.batch, flash_attention=flash_attention)
    for load in (wanted, plain):
        # Without flash attention, rows of values lie a context apart. At a round distance they crowd a CPU's cache.
        is_crowded = plan.layers_in_ram and not load.flash_attention and load.cells % ROUND == 0
        for head, length, spare in (
            (has_head, draft, PADDING if is_crowded else 0),
            (has_head, draft, 0),
            (False, draft, 0),
            (False, 0, 0),
        ):
            layout = Layout(host, geometry, replace(load, draft=length, draft_head=head, spare_cells=spare))
            variant = layout.on([card.gpu for card in reversed(plan.cards)], plan.experts_in_ram)
            if variant.layers_in_ram == plan.layers_in_ram:
                yield variant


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
