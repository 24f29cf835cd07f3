"""A plan, as llama-server's command line."""

from pathlib import Path

from inhouse.models.memory import MIB, Load
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.tuning import USUAL_DRAFT

OLDEST_BUILD = "b10662"
"""The first llama.cpp release that has every option below. The newest of them is --kv-unified-per-slot."""


def options(model: Path, plan: Plan) -> list[str]:
    load = plan.load
    slot_limit = load.context if load.spare_cells else 0  # 0 means no limit.
    arguments = [
        # This is always given, and first, so that every build before OLDEST_BUILD stops at it.
        *("--kv-unified-per-slot", str(slot_limit)),
        *("--model", str(model)),
        *("--ctx-size", str(load.context + load.spare_cells)),
        *("--parallel", str(load.slots)),
        "--kv-unified",  # One request can then have the whole context.
        *("--threads", str(plan.threads)),
        *("--ubatch-size", str(load.batch)),
        *("--flash-attn", "on" if load.flash_attention else "off"),
        *("--cache-type-k", load.cache_type, "--cache-type-v", load.cache_type),
        # The defaults of these two can take 13 GiB of RAM.
        *("--cache-ram", str(plan.prompt_cache // MIB)),
        *("--ctx-checkpoints", str(plan.checkpoints)),
        *("--fit", "off"),  # The plan has done the fitting.
        *("--device", ",".join(card.gpu.device for card in plan.cards) or "none"),
        *placing(plan),
        *_speculation(load),
        "--special",  # Without it, a control token that the model writes would vanish from the text.
        "--no-webui",
        "--offline",
    ]
    if not plan.cards:  # Progress reports and cancelling wait for a whole batch.
        arguments += ["--batch-size", str(load.batch)]
    if not load.mapped:
        arguments += ["--load-mode", "none"]
    return arguments


def placing(plan: Plan) -> list[str]:
    """Return the options that say which device holds which layers."""
    layers = [card.layers for card in plan.cards]
    arguments = []
    if layers:
        arguments += ["--n-gpu-layers", str(sum(layers))]
    if len(layers) > 1:
        arguments += ["--tensor-split", ",".join(map(str, layers))]
    if plan.experts_in_ram:
        arguments += ["--n-cpu-moe", str(plan.experts_in_ram)]
    return arguments


def _speculation(load: Load) -> list[str]:
    methods = []
    arguments = []
    if load.draft:
        methods.append("ngram-simple")
    if load.draft not in (0, USUAL_DRAFT):  # The usual length keeps the engine's own settings.
        # How many tokens must match before a draft is made. The engine makes no draft that is shorter than this.
        match_length = min(12, load.draft, 5 + load.draft // 7)
        arguments += ["--spec-ngram-simple-size-m", str(load.draft), "--spec-ngram-simple-size-n", str(match_length)]
    if load.draft_head:
        methods.append("draft-mtp")
    if methods:
        arguments += ["--spec-type", ",".join(methods)]
    return arguments
