"""Which engine a host gets, and the plans of those that keep a model whole."""

import json
import subprocess
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.hardware.gpu import Gpu
from inhouse.hardware.imagined import imagine
from inhouse.models import memory
from inhouse.models.catalog import catalog
from inhouse.serving.engines.command_line import launch_of
from inhouse.serving.engines.vllm import ray
from inhouse.serving.engines.worker.start import parser
from inhouse.serving.planning.kinds import FORMS
from inhouse.serving.planning.picks import best, candidates, refusal
from inhouse.serving.planning.planner import plan
from inhouse.serving.planning.reasons import reasons
from tests.hardware.hosts import GIB, host
from tests.serving.planning.test_planner import GEOMETRIES, HOSTS

FOR_VLLM = {each.entry.name: each for each in candidates(catalog().values(), named="vllm")}
FP8 = FOR_VLLM["qwen3.8-27b:fp8"]
PARSE = """
import json, sys
from vllm.entrypoints.launchers.cli_args import make_arg_parser, validate_parsed_serve_args
from vllm.utils.argparse_utils import FlexibleArgumentParser
from ray.scripts.scripts import start
launches, nodes = json.load(sys.stdin)
for words in launches:
    validate_parsed_serve_args(make_arg_parser(FlexibleArgumentParser(allow_abbrev=False)).parse_args(words))
for words in nodes:
    start.make_context("start", words)
"""


def cards(*free, total=80, **more):
    gpus = (
        Gpu("Card", total * GIB, int(size * GIB), (9, 0), "580.6", device=f"cuda:{n}") for n, size in enumerate(free)
    )
    return replace(host(128), **{"gpus": tuple(gpus), "nvcc": "/cuda/bin/nvcc", **more})


def launch(machine, model=FP8, **more):
    found = plan(machine, model.geometry, engine="vllm", **more)
    return launch_of(found, machine, Path("/env/bin/python"), Path("/model"), "m")


def with_card(machine, **more):
    return replace(machine, gpus=(replace(machine.gpus[0], **more),))


@pytest.mark.parametrize(
    ("machine", "name", "engine"),
    [
        (cards(79), "qwen3.8-27b:fp8", "vllm"),
        (cards(23.5, 23.5), "qwen3.8-27b:fp8", "vllm"),
        (cards(23.5), "qwen3.8-27b", "llama-server"),
        (cards(79, nvcc=""), "qwen3.8-27b:q8_0", "llama-server"),
        (cards(79, nvcc_release=(12, 0)), "qwen3.8-27b:q8_0", "llama-server"),
        (cards(79, nvcc_release=(13, 0)), "qwen3.8-27b:fp8", "vllm"),
        (with_card(cards(79), driver="550.1"), "qwen3.8-27b:q8_0", "llama-server"),
        (with_card(cards(79), compute_capability=(7, 0)), "qwen3.8-27b:q8_0", "llama-server"),
        (imagine(["rocm:80GiB"], "128GiB", 0), "qwen3.8-27b:q8_0", "llama-server"),
        (imagine(["metal:64GiB"], None, 0), "qwen3.8-27b:mlx-4bit", "mlx"),
    ],
)
def test_another_engine_is_chosen_only_where_it_works_and_has_room(machine, name, engine):
    fit = best(machine, candidates(catalog().values(), machine))
    assert (fit.entry.name, fit.plan.engine) == (name, engine)


def test_vllms_share_comes_from_what_is_free_though_nobody_is_listed_as_holding_the_rest():
    for free, slots in [(50, 1), (50, 8), (79, 8)]:
        share = float(dict(pairwise(launch(cards(free, wsl=True), slots=slots).command))["--gpu-memory-utilization"])
        assert 38 < share * 80 <= free - 1
        assert slots == 1 or share * 80 > free - 1.2


def test_vllm_takes_the_fewest_cards_that_divide_the_heads_and_is_shown_only_those(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a,GPU-b,GPU-c")
    made = launch(cards(23, 5, 23))
    assert dict(pairwise(made.command))["--tensor-parallel-size"] == "2"
    assert made.variables["CUDA_VISIBLE_DEVICES"] == "GPU-a,GPU-c"


def test_mlx_has_room_for_the_scores_of_heads_that_its_fused_attention_does_not_take():
    def compute(name):
        model = next(each for each in candidates(catalog().values(), named="mlx") if each.entry.name == name)
        return model.planned(imagine(["metal:96GiB"], None, 0), 131072).cards[0].budget.parts["compute"]

    heads, batch, two_bytes = 24, 512, 2
    scores = heads * batch * 131072 * two_bytes
    assert compute("qwen3-coder-30b-a3b:mlx-4bit") < scores < compute("qwen3.8-27b:mlx-4bit")


def test_a_model_too_big_for_one_host_is_a_pipeline_over_two():
    assert plan(cards(23.5), FP8.geometry, engine="vllm") is None
    assert "llama-server" in refusal(cards(23.5), FP8, None, []).remedy
    made = launch(cards(23.5, nodes=2))
    flags = dict(pairwise(made.command))
    assert (flags["--pipeline-parallel-size"], made.mounts) == ("2", {flags["--model"]: "/model"})


@pytest.mark.parametrize(
    ("name", "share", "context"), [("qwen2.5-coder-32b:awq-4bit", 21.6, 8192), ("qwen3.8-27b:fp8", 0.97 * 31.4, 4096)]
)
def test_what_public_logs_show_vllm_to_have_no_room_for_is_not_planned(name, share, context):
    machine = with_card(cards(share + 1), compute_capability=(8, 6))
    assert plan(machine, FOR_VLLM[name].geometry, context, engine="vllm") is None


@given(HOSTS, GEOMETRIES, st.sampled_from(list(FORMS)[1:]), st.integers(1, 8), st.sampled_from(["cuda", "metal"]))
def test_no_other_engines_plan_exceeds_its_host(machine, geometry, engine, slots, kind):
    gpus = (replace(gpu, kind=kind, compute_capability=(8, 9), device="cuda:0") for gpu in machine.gpus)
    machine, shape = replace(machine, gpus=tuple(gpus)), geometry.shape
    if found := plan(machine, geometry, None, slots, engine):
        holders = [card.budget for card in found.cards] or [found.ram]
        cache = sum(memory.cache(shape, found.load, at) for at in range(shape.layers))
        assert geometry.size + cache <= sum(each.used for each in holders)
        assert all(each.used + each.margin <= each.free for each in found.budgets)
        assert all(reasons(machine, geometry, found, None, slots))
        made = launch_of(found, machine, Path("python"), Path("model"), "m")
        assert engine == "vllm" or parser().parse_args([*made.command[3:], "--host", "socket"]).context


@pytest.mark.engines
def test_vllm_and_ray_know_every_option(program_of):
    launches = [launch(cards(79), slots=8), launch(cards(21, 21)), launch(cards(23.5, nodes=2)), launch(host(256))]
    assert "fp8" in launches[1].command
    node = ray.Node("10.0.0.1", "eth0", "10.0.0.1:6379")
    nodes = [ray.start(Path("python"), node, is_head=is_head)[5:] for is_head in (True, False)]
    given = json.dumps([[[*each.command[4:], "--uds", "socket"] for each in launches], nodes])
    subprocess.run([program_of("vllm"), "-c", PARSE], input=given, text=True, check=True)
