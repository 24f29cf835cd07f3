"""What a card's memory is spent on, and the speed that is then promised, against public reports."""

import asyncio
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.gpu import Gpu
from inhouse.hardware.imagined import NAMED, imagine
from inhouse.models.catalog import catalog, lookup
from inhouse.models.memory import MIB, Load
from inhouse.models.metadata.geometry import estimated_beside
from inhouse.models.metadata.gguf_file import read_contents
from inhouse.runtime.bench import search
from inhouse.serving.engines.command_line import launch_of
from inhouse.serving.engines.launch import loaded
from inhouse.serving.planning.layout import Layout
from inhouse.serving.planning.picks import best, candidates
from inhouse.serving.planning.planner import plan
from inhouse.serving.planning.tuning import Tuning, tuned
from tests.hardware.hosts import GIB, host
from tests.models.blank_models import write_blank, write_blank_drafter
from tests.serving.launches import logged_buffers
from tests.serving.planning.test_tuning import HEADED

QWEN = lookup("qwen3.8-27b").geometry


def rtx_4090(taken_mib=0):
    machine = imagine(["rtx4090"], "64GiB", 0)
    (card,) = machine.gpus
    return replace(machine, gpus=(replace(card, memory_free=card.memory_free - taken_mib * MIB, device="CUDA0"),))


def launched(machine, geometry=QWEN, slots=1, tuning=None):
    return tuned(machine, geometry, plan(machine, geometry, slots=slots), tuning or Tuning())


def command_of(launch, machine, drafter=None):
    return launch_of(launch, machine, Path("llama-server"), Path("model.gguf"), "m", drafter)


@pytest.mark.parametrize(
    ("taken_mib", "slots", "context", "drafts"),
    [
        (0, 1, 131072, True),
        (715, 1, 98304, True),
        (2700, 1, 65536, True),
        (715, 8, 65536, True),
        (4500, 1, 65536, False),
    ],
)
def test_the_head_ranks_above_slots_and_a_long_context_but_below_64k(taken_mib, slots, context, drafts):
    load = launched(rtx_4090(taken_mib), slots=slots).load
    assert (load.context, load.draft_head) == (context, drafts)


def test_a_4090_beside_a_desktop_is_launched_as_the_quickest_reports_were():
    machine = rtx_4090(715)
    made = command_of(launched(machine), machine)
    expected = {"--spec-type": "ngram-simple,draft-mtp", "--spec-draft-n-max": "3", "--ubatch-size": "1024"}
    assert expected.items() <= dict(pairwise(made.command)).items()
    assert made.variables["LLAMA_ARG_SPEC_DRAFT_SAMPLING"] == "probabilistic"


def test_the_pinned_engine_reads_every_variable(llama_source):
    machine = rtx_4090()
    source = (llama_source / "common/arg.cpp").read_text()
    assert [name for name in command_of(launched(machine), machine).variables if f'"{name}"' not in source] == []


@pytest.mark.parametrize(("card", "ram"), [("rtx4060", "32GiB"), ("rtx4070", "32GiB"), ("rtx4080", "32GiB")])
def test_a_smaller_card_gets_room_for_a_prompt_of_40k(card, ram):
    machine = imagine([card], ram, 0)
    assert best(machine, candidates(catalog().values())).plan.load.context >= 49152


@pytest.mark.parametrize(
    ("card", "size", "plain", "drafted", "error"),
    [
        ("rtx4090", 16464440224, 47.6, 87.1, 0.05),
        ("rtx5090", 17559178144, 71.9, 170.3, 0.15),
        ("rtx5080", 13146393504, 53.4, 101.3, 0.1),
        ("rtx3090", 16464440224, 31.9, 52.8, 0.6),  # This card was held to 250 of its 350 W.
    ],
)
def test_the_estimate_of_decoding(card, size, plain, drafted, error):
    machine = imagine([card], "64GiB", 0)
    geometry = estimated_beside(QWEN.shape, "Q4_K_M", size, QWEN.head, 0)
    plans = [Layout(machine, geometry, Load(4096, draft_head=head)).on(machine.gpus) for head in (False, True)]
    assert [each.speed for each in plans] == pytest.approx([plain, drafted], rel=error)


@pytest.mark.parametrize(("card", "reported", "error"), [("rtx4090", 3024, 0.05), ("rtx3090", 993, 0.4)])
def test_the_estimate_of_reading(card, reported, error):
    assert plan(imagine([card], "64GiB", 0), QWEN).reading_speed == pytest.approx(reported, rel=error)


def test_reading_is_not_estimated_where_nothing_is_known_of_it():
    assert plan(imagine(["cuda:24GiB"], "64GiB", 0), QWEN).reading_speed == 0
    assert plan(imagine(["rtx4060"], "64GiB", 0), QWEN).reading_speed == 0
    assert Gpu("NVIDIA GeForce RTX 4090 Laptop GPU", GIB, GIB).operations == 0


def test_a_card_is_named_in_any_spelling_and_a_wrong_name_lists_the_others():
    assert imagine(["RTX 4060-Ti"], None, GIB) == imagine(["rtx4060ti"], None, GIB)
    assert imagine(["4090"], None, GIB) == imagine(["rtx4090"], None, GIB)
    (smaller,) = imagine(["rtx4060ti:8GiB"], None, GIB).gpus
    assert (smaller.name, smaller.memory) == ("RTX 4060 Ti", 8 * GIB)
    assert all(imagine([name], None, GIB).gpus[0]._model for name in NAMED)
    with pytest.raises(UsageProblem, match="rtx4090"):
        imagine(["rtx9999"], None, GIB)


def test_a_cache_of_experts_takes_the_card_and_leaves_every_expert_in_ram():
    machine, geometry = host(32, [12]), lookup("qwen3.6-35b-a3b").geometry
    usual, cached = (launched(machine, geometry, tuning=Tuning(expert_cache=wanted)) for wanted in (False, True))
    flags = dict(pairwise(command_of(cached, machine).command))
    assert (usual.expert_cache, flags["--n-cpu-moe"], cached.load) == (0, "40", usual.load)
    assert int(flags["--moe-cache-mib"]) * MIB >= sum(geometry.experts[usual.experts_in_ram :]) - MIB
    assert all(budget.spare >= 0 for budget in cached.budgets)
    assert not launched(host(16, [12]), geometry, tuning=Tuning(expert_cache=True)).expert_cache


@pytest.fixture
def drafter(tmp_path):
    return write_blank_drafter(tmp_path / "drafter.gguf", HEADED)


def test_a_drafter_takes_the_place_of_the_head_only_where_it_fits(drafter):
    geometry = replace(QWEN, drafter=replace(read_contents(drafter).geometry, layers=(GIB // 2,) * 2))
    flags = dict(pairwise(command_of(launched(rtx_4090(), geometry), rtx_4090(), drafter).command))
    assert (flags["--spec-type"], flags["--spec-draft-n-max"]) == ("ngram-simple,draft-dflash", "7")
    assert (flags["--model-draft"], flags["--device-draft"]) == (str(drafter), "CUDA0")
    tight = launched(rtx_4090(2700), geometry).load
    assert (tight.drafter, tight.draft_head) == (False, True)


@pytest.mark.parametrize(("seconds_with_it", "is_kept"), [(0.9, True), (0.99, False)])
def test_a_drafter_is_kept_only_if_it_wins_after_a_long_prompt(drafter, seconds_with_it, is_kept):
    depths = []

    def planned(tuning):
        return launched(rtx_4090(), replace(QWEN, drafter=read_contents(drafter).geometry if tuning.drafter else None))

    async def seconds(tuning, depth):
        depths.append(depth)
        return seconds_with_it if tuning.drafter else 1

    winner = asyncio.run(search.with_best_drafting(Tuning(batch=2048), planned, seconds))
    assert (winner, depths) == (Tuning(batch=2048, drafter=is_kept), [40000, 40000])


def test_the_engine_runs_a_drafter_and_takes_no_more_than_was_planned(llama_server, tmp_path, drafter):
    path, machine = write_blank(tmp_path / "blank.gguf", "qwen35", HEADED), host(cores=1)
    geometry = replace(read_contents(path).geometry, drafter=read_contents(drafter).geometry)
    plain, quick = (Layout(machine, geometry, Load(4096, drafter=wanted)).on(()) for wanted in (False, True))
    before, after = (asyncio.run(logged_buffers(llama_server, path, each, drafter)) for each in (plain, quick))
    assert after["KV"] > before["KV"]
    assert sum(after.values()) - sum(before.values()) <= quick.ram.used - plain.ram.used

    async def drafted():
        async with loaded(launch_of(quick, machine, llama_server, path, path.name, drafter)) as engine:
            body = {"prompt": [300, 301], "n_predict": 16, "temperature": 1, "logit_bias": [[300, 100]]}
            return (await engine.client.post("/completion", json=body)).json()["timings"]["draft_n"]

    assert asyncio.run(drafted()) >= 7
