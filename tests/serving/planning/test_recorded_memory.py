"""The memory arithmetic, against figures in public logs of llama.cpp (MiB) and of vLLM (GiB)."""

from dataclasses import replace

import pytest

from inhouse.hardware.gpu import Gpu
from inhouse.models import memory
from inhouse.models.catalog import lookup
from inhouse.models.memory import MIB, Load
from inhouse.models.metadata.geometry import estimated
from inhouse.models.metadata.gguf_file import read_contents
from inhouse.serving.planning.layout import Layout
from tests.hardware.hosts import GIB, host

QWEN_32B, QWEN_27B, QWEN_9B, QWEN_30B, GPT_OSS = (
    lookup(name).shape
    for name in ("qwen2.5-coder-32b", "qwen3.8-27b", "qwen3.5-9b", "qwen3-coder-30b-a3b", "gpt-oss-20b")
)
QWEN_14B = QWEN_32B.model_copy(update={"layers": 48})
QWEN_7B = QWEN_32B.model_copy(update={"layers": 28, "kv_heads": 4})


def cache_of(shape, load):
    return sum(memory.cache(shape, load, layer) for layer in range(shape.layers))


def state_of(shape):
    return sum(memory.state(shape, layer) for layer in range(shape.layers))


@pytest.mark.parametrize(
    ("shape", "load", "cache", "state"),
    [
        (QWEN_32B, Load(8192), 2048, 0),
        (QWEN_14B, Load(16384, "q8_0"), 1632, 0),
        (QWEN_30B, Load(8192), 768, 0),
        (GPT_OSS, Load(131072), 3072 + 18, 0),
        (GPT_OSS, Load(131072, batch=2048), 3072 + 54, 0),
        (QWEN_27B, Load(262144), 16384, 149.62),
        (QWEN_27B, Load(20480), 1280, 149.62),
        (QWEN_27B, Load(65536, "q8_0"), 2176, 149.62),
        (QWEN_9B, Load(8192, batch=2048), 256, 50.25),
        (QWEN_9B, Load(262144, "q8_0"), 4352, 50.25),
        (lookup("qwen3.6-35b-a3b").shape, Load(1024), 20, 62.81),
    ],
)
def test_llama_cpps_cache_and_state(shape, load, cache, state):
    assert (cache_of(shape, load) / MIB, state_of(shape) / MIB) == pytest.approx((cache, state), abs=0.01)


def test_gemma_4_from_its_real_metadata(llama_source):
    shape = read_contents(llama_source / "models/ggml-vocab-gemma-4.gguf").geometry.shape
    sizes = [cache_of(shape, load) / MIB for load in (Load(32768, "q8_0", slots=4), Load(262144, "q8_0"))]
    assert sizes == pytest.approx([340 + 478.12, 2720 + 159.38], abs=0.01)


def test_an_older_build_differs_only_by_not_rounding_its_window_up():
    unused_cells = (768 - 640) * 12 * GPT_OSS.cached(0) * 2
    assert cache_of(GPT_OSS, Load(4096, flash_attention=False)) - unused_cells == (96 + 15) * MIB


@pytest.mark.parametrize(
    ("shape", "length", "number_bytes", "pool", "tokens"),
    [
        (QWEN_32B, 4096, 2, 1.46, 5968),
        (QWEN_7B, 4096, 2, 5.54, 103760),
        (QWEN_30B, 32768, 1, 15.58, 340416),
        (QWEN_27B, 262144, 2, 2 * 15.52, 492830),
        (QWEN_27B, 131072, 2, 9.54, 146769),
        (QWEN_27B, 131072, 2, 11.62, 178948),
        (QWEN_27B, 262144, 1, 9.15, 283357),
    ],
)
def test_vllms_pool(shape, length, number_bytes, pool, tokens):
    """That a request keeps three copies of a hybrid's state is inferred from these same cases."""
    request = cache_of(shape, Load(length)) * number_bytes / 2 + 3 * state_of(shape)
    assert pool * GIB / request * length == pytest.approx(tokens, rel=0.01)


CARD = Gpu("Card", 96 * GIB, 96 * GIB)
UNIFIED = replace(CARD, shares_ram=True)
OSS = (GPT_OSS, "MXFP4", 12109566624)
TOTALS = {
    "the whole of an RTX 4090 D": ((QWEN_32B, "Q4_K_M", 19851336672), Load(8192), CARD, 0, 21203),
    "the rise of an RTX 3080 Ti": ((QWEN_9B, "Q4_K_XL", 5966095584), Load(8192, batch=2048), CARD, 0, 5972),
    "all buffers on an M5": (OSS, Load(131072), UNIFIED, 0, 11536.18 + 3090 + 420.08 + 268.77),
    "all buffers on a Radeon 8060S": (
        (QWEN_27B, "Q4_K_XL", int(16.34 * GIB)),
        Load(262144),
        UNIFIED,
        0,
        15718.48 + 682.03 + 16384 + 149.62 + 378.02 + 276.02,
    ),
    "a card's buffers, with the experts in RAM": (OSS, Load(131072), CARD, 24, 1242.03 + 3090 + 456.98),
}


@pytest.mark.parametrize("case", TOTALS)
def test_the_total_is_never_under_and_at_most_a_tenth_over(case):
    """Only the first two records have the driver's own memory in them, so the plan's is left out of the others."""
    file, load, gpu, experts_in_ram, recorded = TOTALS[case]
    plan = Layout(host(128), estimated(*file), load).on([gpu], experts_in_ram)
    planned = plan.memory if gpu.shares_ram else plan.cards[0].budget.used
    planned -= memory.DRIVER * ("buffers" in case)
    assert not plan.layers_in_ram
    assert recorded <= planned / MIB <= 1.1 * recorded
