"""A plan, as vLLM's command line."""

import json
import math
import os
from pathlib import Path

from inhouse.hardware.host import Host
from inhouse.hardware.probes.nvidia import VISIBLE
from inhouse.serving.engines.process import LOAD_SECONDS
from inhouse.serving.engines.vllm.ray import tools
from inhouse.serving.images import SCALED_PIXELS
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.whole_layout import VLLM_IMAGE_CACHE

MODULE = "vllm.entrypoints.launchers.api_server.entry"
BATCH = 2048
"""How many tokens vLLM reads in one step. Its default of 8192 takes 0.7 GiB more from the cache."""
LEAST_SHARE = 0.01
MOST_IMAGES = 999
"""vLLM's own default."""


def options(model: Path | str, plan: Plan, host: Host) -> list[str]:
    load = plan.load
    arguments = [
        *("--model", str(model)),
        *("--max-model-len", str(load.context)),
        *("--max-num-seqs", str(load.slots)),  # The default's states alone can fill a card, if the model is a hybrid.
        *("--max-num-batched-tokens", str(BATCH)),
        *("--tokenizer-mode", "hf", "--config-format", "hf", "--load-format", "safetensors"),
        *("--generation-config", "vllm"),  # Otherwise the model's files would add to our sampling.
        # Unlike llguidance in vLLM, XGrammar lets an added token such as </think> stand for its text.
        *("--structured-outputs-config", '{"backend": "xgrammar"}'),
        "--enable-prefix-caching",
        "--enable-prompt-tokens-details",
        *_sight(plan),
        "--disable-uvicorn-access-log",
    ]
    if load.cache_type == "fp8":
        arguments += ["--kv-cache-dtype", "fp8"]
    if load.cache_type == "f32":
        arguments += ["--dtype", "float32"]
    if load.draft_head:
        arguments += ["--speculative-config", json.dumps({"method": "mtp", "num_speculative_tokens": load.guesses})]
    arguments += _placing(plan)
    if host.nodes > 1:
        arguments += ["--distributed-executor-backend", "ray", "--pipeline-parallel-size", str(host.nodes)]
    return arguments


def _sight(plan: Plan) -> list[str]:
    if not plan.sight:
        return ["--language-model-only"]
    side = math.isqrt(SCALED_PIXELS)  # vLLM tries an image of this size as it loads, instead of the model's largest.
    limits = {"image": {"count": MOST_IMAGES, "width": side, "height": side}, "video": 0, "audio": 0}
    return [
        "--enable-scale-out",  # This opens the route that takes token ids together with images.
        *("--limit-mm-per-prompt", json.dumps(limits)),
        *("--mm-processor-cache-gb", str(VLLM_IMAGE_CACHE / 2**30)),
    ]


def _placing(plan: Plan) -> list[str]:
    if not plan.cards:
        return ["--kv-cache-memory-bytes", str(plan.ram.parts["cache"]), "--enforce-eager"]
    card = plan.cards[0].budget
    # Given the cache's size, vLLM only checks that this share is free. Its default of 0.92 seldom is on a desktop, and
    # CUDA's total is not NVML's, so the share is only that of the weights.
    share = min(each.budget.parts["weights"] / each.budget.total for each in plan.cards)
    arguments = [
        *("--kv-cache-memory-bytes", str(card.parts["cache"])),
        *("--gpu-memory-utilization", f"{max(share, LEAST_SHARE):.2f}"),
        *("--tensor-parallel-size", str(len(plan.cards))),
    ]
    if plan.load.eager:
        arguments.append("--enforce-eager")
    return arguments


def variables(plan: Plan, host: Host, python: Path) -> dict[str, str]:
    # A first launch compiles kernels, and vLLM's own timeout would end before ours.
    own = tools(python, host) | {"VLLM_ENGINE_READY_TIMEOUT_S": str(LOAD_SECONDS)}
    if host.nodes > 1:
        return own
    own |= {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    if len(plan.cards) not in (0, len(host.gpus)):
        places = [int(card.gpu.device.partition(":")[2]) for card in plan.cards]
        shown = os.environ[VISIBLE].split(",") if VISIBLE in os.environ else None
        own[VISIBLE] = ",".join(shown[at] if shown else str(at) for at in places)
    return own
