"""A plan, as llama-server's command line."""

from collections.abc import Sequence
from pathlib import Path

from inhouse.models.memory import MIB
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.tuning import USUAL_DRAFT

DRAFT_FLAG = "--spec-ngram-simple-size-m"


def options(model: Path, plan: Plan) -> list[str]:
    load = plan.load
    return [
        *("--model", str(model)),
        *("--ctx-size", str(load.context + load.spare_cells)),
        *("--parallel", str(load.slots)),
        "--kv-unified",  # So that one request can have the whole context.
        *("--threads", str(plan.threads)),
        *("--ubatch-size", str(load.batch)),
        *(() if plan.cards else ("--batch-size", str(load.batch))),  # Progress and a cancel wait for a whole one.
        *("--flash-attn", "on" if load.flash_attention else "off"),
        *("--cache-type-k", load.cache_type, "--cache-type-v", load.cache_type),
        # The defaults of these two can take 13 GiB of RAM.
        *("--cache-ram", str(plan.prompt_cache // MIB)),
        *("--ctx-checkpoints", str(plan.checkpoints)),
        *("--device", ",".join(card.gpu.device for card in plan.cards) or "none"),
        *placing(plan),
        *_drafting(plan),
        "--special",  # Or a control token that the model writes would vanish from the text.
        "--no-webui",
        "--offline",
    ]


def variables(plan: Plan) -> dict[str, str]:
    """Options that an older build of the user's would refuse as flags. The plan has done the fitting."""
    load = plan.load
    guesses = ",".join(["ngram-simple"] * bool(load.draft) + ["draft-mtp"] * load.draft_head)
    given = {
        "LLAMA_ARG_LOAD_MODE": "" if load.mapped else "none",
        "LLAMA_ARG_SPEC_TYPE": guesses,
        "LLAMA_ARG_KV_UNIFIED_PER_SLOT": str(load.context) if load.spare_cells else "",
    }
    return {"LLAMA_ARG_FIT": "off", **{name: value for name, value in given.items() if value}}


def _drafting(plan: Plan) -> list[str]:
    """These have no variables, so they are left out where they would say what the engine does anyway."""
    if (draft := plan.load.draft) in (0, USUAL_DRAFT):
        return []
    # The second is the match that a guess needs. The engine makes no draft that is shorter.
    return [DRAFT_FLAG, str(draft), "--spec-ngram-simple-size-n", str(min(12, draft, 5 + draft // 7))]


def without_drafting(given: Sequence[str]) -> list[str]:
    at = given.index(DRAFT_FLAG)
    return [*given[:at], *given[at + 4 :]]


def placing(plan: Plan) -> list[str]:
    layers = [card.layers for card in plan.cards]
    return [
        *(("--n-gpu-layers", str(sum(layers))) if layers else ()),
        *(("--tensor-split", ",".join(map(str, layers))) if len(layers) > 1 else ()),
        *(("--n-cpu-moe", str(plan.experts_in_ram)) if plan.experts_in_ram else ()),
    ]
