"""The planner and the picks, on made-up hosts."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inhouse.hardware.gpu import Gpu, Holder
from inhouse.hardware.imagined import imagine
from inhouse.models import memory
from inhouse.models.catalog import catalog
from inhouse.models.metadata.geometry import estimated
from inhouse.models.metadata.shape import Shape
from inhouse.serving.engines.llama.options import options
from inhouse.serving.planning.picks import best, candidates, refusal
from inhouse.serving.planning.planner import plan, smallest, step_down
from inhouse.serving.planning.reasons import compromises, reasons
from scripts.tiers import table
from tests.hardware.hosts import GIB, host

OFFERED = candidates(catalog().values())
MODELS = {each.entry.name: each for each in OFFERED}


def planned(name, machine, **more):
    return plan(machine, MODELS[name].geometry, **more)


def flags(launch):
    words = options(Path("model.gguf"), launch)
    return dict(pairwise(words))


SHAPES = st.builds(
    Shape,
    layers=st.integers(0, 40),
    width=st.integers(64, 8192),
    feed_forward=st.integers(0, 30000),
    heads=st.integers(1, 64),
    kv_heads=st.integers(0, 8) | st.lists(st.integers(0, 8), max_size=40).map(tuple),
    head=st.sampled_from([64, 80, 256]),
    vocabulary=st.integers(0, 260000),
    context=st.sampled_from([0, 2048, 40960, 262144]),
    tied=st.booleans(),
    full=st.integers(0, 6),
    window=st.sampled_from([0, 1024]),
    state=st.sampled_from([0, 800000]),
    experts=st.sampled_from([0, 64]),
    experts_used=st.just(4),
    expert_width=st.just(512),
    drafting=st.integers(0, 1),
)
GEOMETRIES = st.sampled_from([each.geometry for each in OFFERED]) | SHAPES.map(lambda shape: estimated(shape, "Q8_0"))
GPUS = st.builds(
    lambda free, shares: Gpu("Card", 64 * GIB, free * GIB // 4, shares_ram=shares, integrated=shares),
    st.integers(0, 128),
    st.sampled_from([False, False, True]),
)
HOSTS = st.builds(
    lambda ram, gpus: replace(host(ram / 2), gpus=tuple(replace(gpu, device=f"D{n}") for n, gpu in enumerate(gpus))),
    st.integers(1, 128),
    st.lists(GPUS, max_size=3),
)


@settings(max_examples=200)
@given(HOSTS, GEOMETRIES, st.none() | st.integers(1024, 300000), st.integers(1, 16))
def test_no_plan_exceeds_its_host(machine, geometry, context, slots):
    """Each device's load is counted again here, from the options, in the way that the engine reads them."""
    launch, shape = plan(machine, geometry, context, slots), geometry.shape
    if launch is None:
        assert smallest(machine, geometry, context).ram.spare < 0
        return
    given, load = flags(launch), launch.load
    devices = [] if given["--device"] == "none" else given["--device"].split(",")
    counts = given.get("--tensor-split", given.get("--n-gpu-layers", "")).split(",")
    places = [device for device, count in zip(devices, counts, strict=False) for _ in range(int(count))]
    assert len(places) == int(given.get("--n-gpu-layers", 0)) <= shape.layers + shape.drafting + 1
    places = ["RAM"] * (shape.layers + shape.drafting + 1 - len(places)) + places
    held = dict.fromkeys(devices, 0) | {"RAM": geometry.embedding - geometry.tied * (not devices)}
    held[places[-1]] += geometry.output
    for at, place in enumerate(places[: shape.layers]):
        held[place] += geometry.layers[at] + memory.cache(shape, load, at) + memory.state(shape, at) * load.slots
        held["RAM" if at < int(given.get("--n-cpu-moe", 0)) else place] += geometry.experts[at]
    held["RAM"] += int(given["--cache-ram"]) * 2**20
    held["RAM"] += int(given["--ctx-checkpoints"]) * load.slots * memory.checkpoint(shape, load)
    for card in launch.cards:
        assert held[card.gpu.device] + memory.DRIVER <= card.budget.used <= card.gpu.memory_free - GIB
        held["RAM"] += card.budget.used * card.gpu.shares_ram
    assert held["RAM"] <= launch.ram.used < machine.ram_free
    if context:
        assert load.context == min(context, shape.context * load.slots or context)
    else:
        assert min(shape.context or 32768, 32768) <= load.context
    assert 1 <= load.slots <= slots
    assert load.cache_type == "f16" or (load.flash_attention and shape.head % 32 == 0)
    assert all(reasons(machine, geometry, launch, context, slots))


def test_a_24_gib_card_gets_a_27b_wholly_on_it_with_a_long_context():
    fit = best(imagine(["cuda:24GiB"], "64GiB", 0), OFFERED)
    assert (fit.entry.name, fit.plan.placement, fit.plan.load.context) == ("qwen3.8-27b", "gpu", 131072)


@pytest.mark.parametrize(
    ("machine", "name"),
    [
        (host(6), "qwen3.5-4b"),
        (host(14), "mellum2.1"),
        (host(14, [0.5]), "mellum2.1"),
        (host(500), "ornith-1.5-35b-a3b"),
        (host(6, [7.5]), "ornith-1.5-9b"),
        (host(6, [11.5]), "ornith-1.5-9b:q8_0"),
        (host(6, [15.5]), "qwen3.8-27b:ud-q3_k_xl"),
        (host(64, cores=1), "smollm3-3b"),
        (host(2), "smollm2-135m"),
        (host(0.5), None),
    ],
)
def test_the_best_model_fits_and_is_not_too_slow(machine, name):
    fit = best(machine, OFFERED)
    assert (fit and fit.entry.name) == name


def test_the_table_of_tiers_is_current():
    page = (Path(__file__).parents[3] / "docs/start.md").read_text()
    assert table() in page, "Paste in the output of: python -m scripts.tiers"


@pytest.mark.parametrize("name", ["smollm2-135m", "smollm2-1.7b"])
@pytest.mark.parametrize(("slots", "checkpoints"), [(1, "4"), (8, "2")])
def test_smollm2_on_a_cpu_is_launched_as_it_was_measured(name, slots, checkpoints):
    launch = planned(name, host(), slots=slots)
    expected = {"--ctx-size": "8192", "--flash-attn": "off", "--cache-type-k": "f16", "--ubatch-size": "512"}
    expected |= {"--parallel": str(slots), "--ctx-checkpoints": checkpoints, "--cache-ram": "0"}
    assert expected.items() <= flags(launch).items()
    assert "--load-mode" not in flags(launch)


def test_experts_go_to_ram_before_layers_do_and_no_more_than_need_be():
    launch = planned("qwen3.6-35b-a3b", host(32, [8]))
    assert (flags(launch)["--n-gpu-layers"], flags(launch)["--ubatch-size"]) == ("41", "2048")
    assert launch.load.context == 65536
    assert 0 <= launch.cards[0].budget.spare < MODELS["qwen3.6-35b-a3b"].geometry.experts[0]
    assert f"experts of {flags(launch)['--n-cpu-moe']} layers" in next(compromises(host(32, [8]), launch, 1))


def test_a_card_that_the_engine_cannot_use_is_not_called_too_small():
    machine = host(64, [24])
    launch = planned("smollm2-135m", machine, engine="mlx")
    assert "mlx cannot use" in next(compromises(machine, launch, 1))


def test_a_second_card_is_used_only_if_it_is_needed():
    assert flags(planned("qwen3.5-9b", host(32, [12, 24])))["--device"] == "CUDA1"
    assert flags(planned("qwen3.8-27b", host(32, [16, 12])))["--device"] == "CUDA1,CUDA0"


def test_a_server_gives_up_slots_before_speed_and_says_so():
    machine = host(32, [18.5])
    launch = planned("qwen3.8-27b", machine, slots=8)
    assert (launch.placement, launch.load.slots) == ("gpu", 4)
    assert "4 of the 8" in next(compromises(machine, launch, 8))
    assert launch.ram.parts["prompt cache"] == int(flags(launch)["--cache-ram"]) * 2**20 > 0
    assert launch.ram.parts["checkpoints"] == pytest.approx(4 * 2 * 149.62 * 2**20, rel=0.001)


def test_a_refusal_names_what_holds_the_card_and_what_would_fit():
    card = Gpu("RTX 4090", 24 * GIB, 14 * GIB, holders=(Holder(4121, 9 * GIB),))
    machine = replace(host(4), gpus=(card,))
    problem = refusal(machine, MODELS["qwen3.8-27b"], None, OFFERED)
    assert planned("qwen3.8-27b", machine) is None
    assert "14.0 GiB free (pid 4121 holds 9.0 GiB)" in problem.cause
    assert all(way in problem.remedy for way in ("stop what holds", best(machine, OFFERED).entry.name))


def test_a_refusal_names_the_longest_context_that_would_fit():
    assert "--context 16384" in refusal(host(22), MODELS["qwen2.5-coder-32b"], None, OFFERED).remedy


@pytest.mark.parametrize("machine", [host(64), host(64, [24]), host(64, [12, 12])])
def test_each_step_down_takes_less_until_there_is_none(machine):
    ladder = [planned("qwen3.8-27b", machine)]
    while lower := step_down(machine, MODELS["qwen3.8-27b"].geometry, ladder[-1]):
        ladder.append(lower)
    assert 1 < len(ladder) < 80
    for higher, lower in pairwise(ladder):
        scarce = [
            sum(card.budget.used for card in each.cards) if higher.cards else each.memory for each in (higher, lower)
        ]
        assert scarce[1] <= 0.9 * scarce[0]
