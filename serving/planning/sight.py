"""Adding a model's image encoder to a plan, in the memory that the plan leaves over. Sight never costs context."""

from dataclasses import replace

from inhouse.hardware.host import Host
from inhouse.models import memory
from inhouse.models.metadata.geometry import Geometry
from inhouse.serving.planning.kinds import LLAMA_SERVER
from inhouse.serving.planning.plan import Budget, Plan
from inhouse.serving.planning.whole_layout import WholeLayout


def with_sight(host: Host, geometry: Geometry, plan: Plan, *, may_use_card: bool = True) -> Plan:
    """Return the plan with the encoder on a card, or else in RAM, or as it is if there is no room."""
    if not geometry.vision:
        return plan
    size = geometry.vision + memory.image_scratch(plan.load)
    options = []
    if plan.engine == LLAMA_SERVER:
        for card in reversed(plan.cards if may_use_card else ()):
            cards = tuple(replace(c, budget=_plus(c.budget, "sight", size)) if c is card else c for c in plan.cards)
            ram = _plus(plan.ram, "on the GPU", size) if card.gpu.shares_ram else plan.ram
            options.append(replace(plan, cards=cards, ram=ram))
        options.append(replace(plan, ram=_plus(plan.ram, "sight", size)))
    elif plan.engine == "vllm" and host.nodes == 1 and may_use_card:
        whole = WholeLayout(host, geometry, plan.engine, sees=True).on([card.gpu for card in plan.cards], plan.load)
        options.append(replace(whole, threads=plan.threads))
    return next((each for each in options if all(budget.spare >= 0 for budget in each.budgets)), plan)


def _plus(budget: Budget, part: str, size: int) -> Budget:
    return replace(budget, parts={**budget.parts, part: budget.parts.get(part, 0) + size})
