"""A plan, as llama-server's command line."""

from pathlib import Path

from inhouse.models.memory import DRAFT_BATCH, MIB, SLOW_IMAGE_TOKENS, Load
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.tuning import USUAL_DRAFT

OLDEST_BUILD = "b10662"
"""The first llama.cpp release that has every option below. The newest of them is --kv-unified-per-slot."""


def options(model: Path, plan: Plan, drafter: Path | None = None, projector: Path | None = None) -> list[str]:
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
    if plan.expert_cache:
        arguments += ["--moe-cache-mib", str(plan.expert_cache // MIB)]
    if load.drafter:  # It uses the model's output layer, and so goes beside that.
        device = plan.cards[-1].gpu.device if plan.cards else "none"
        arguments += ["--model-draft", str(drafter), "--device-draft", device, "--gpu-layers-draft", "all"]
    if plan.sight:
        card = plan.seeing_card
        arguments += ["--mmproj", str(projector)]
        if not card:
            arguments.append("--no-mmproj-offload")
        if not (card and load.flash_attention):
            arguments += ["--image-max-tokens", str(SLOW_IMAGE_TOKENS)]
    if not load.mapped:
        arguments += ["--load-mode", "none"]
    return arguments


def variables(plan: Plan) -> dict[str, str]:
    """Return the settings that are newer than OLDEST_BUILD. As variables, a build that lacks them passes them over."""
    own = {"MTMD_BACKEND_DEVICE": plan.seeing_card.gpu.device} if plan.seeing_card else {}
    if not plan.load.guesses:
        return own
    return own | {
        # A sampled draft is accepted more often at the model's own temperature, and leaves its distribution as it is.
        "LLAMA_ARG_SPEC_DRAFT_SAMPLING": "probabilistic",
        "LLAMA_ARG_SPEC_DRAFT_N_UBATCH": str(min(plan.load.batch, DRAFT_BATCH)),
    }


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
    if load.drafter:
        methods.append("draft-dflash")  # This runs DFlash2 and DSpark too, by what it finds in the file.
    if load.guesses:
        arguments += ["--spec-draft-n-max", str(load.guesses)]
    if methods:
        arguments += ["--spec-type", ",".join(methods)]
    return arguments
