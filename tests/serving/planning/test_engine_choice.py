"""Which engine a host gets, and the plans of those that keep a model whole."""

import asyncio
import json
import subprocess
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.hardware.gpu import Gpu
from inhouse.hardware.imagined import imagine
from inhouse.models import memory
from inhouse.models.catalog import catalog
from inhouse.models.profile import Sampling
from inhouse.serving.engines.command_line import launch_of
from inhouse.serving.engines.process import EngineProcess
from inhouse.serving.engines.vllm import ray
from inhouse.serving.engines.vllm.client import Vllm
from inhouse.serving.engines.worker.start import parser
from inhouse.serving.planning.kinds import FORMS
from inhouse.serving.planning.picks import best, candidates, refusal
from inhouse.serving.planning.planner import plan, step_down
from inhouse.serving.planning.reasons import reasons
from tests.hardware.hosts import GIB, host
from tests.serving.examples import collected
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
        (cards(79, missing_for_triton=("Python.h",)), "qwen3.8-27b:q8_0", "llama-server"),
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


def flags_of(made):
    return dict(pairwise(made.command))


@pytest.mark.parametrize(("free", "slots"), [(50, 1), (50, 8), (79, 8)])
def test_vllms_cache_comes_from_what_is_free_though_nobody_is_listed_as_holding_the_rest(free, slots):
    flags = flags_of(launch(cards(free, wsl=True), slots=slots))
    cache = int(flags["--kv-cache-memory-bytes"]) / GIB
    logged_weights = 27.48
    assert 4 < cache < free - logged_weights - 4
    assert slots == 1 or cache > free - logged_weights - 7.5
    assert float(flags["--gpu-memory-utilization"]) * 80 == pytest.approx(logged_weights, abs=0.5)


def test_a_4090_runs_the_27b_in_int4_as_public_logs_show_but_has_no_room_for_its_head():
    machine = imagine(["rtx4090"], "64GiB", 0)
    fit = best(machine, list(FOR_VLLM.values()))
    assert (fit.entry.name, fit.plan.load.draft_head) == ("qwen3.8-27b:int4", False)
    assert fit.planned(machine, 69000)


def test_vllm_drafts_with_the_head_where_there_is_room_but_not_across_hosts():
    config = json.loads(flags_of(launch(cards(79)))["--speculative-config"])
    assert config == {"method": "mtp", "num_speculative_tokens": 3}
    assert "--speculative-config" not in launch(cards(79, nodes=2)).command


def test_the_engine_is_the_one_that_is_quicker_for_the_slots():
    def engine(machine, slots):
        return best(machine, candidates(catalog().values(), machine), slots=slots).plan.engine

    mac = imagine(["metal:64GiB"], None, 0)
    assert (engine(mac, 1), engine(mac, 8)) == ("mlx", "llama-server")
    assert (engine(cards(79), 1), engine(cards(79), 8)) == ("vllm", "vllm")
    only_llama_server_drafts = cards(37.5)
    assert plan(only_llama_server_drafts, FP8.geometry, engine="vllm").load.context >= 65536
    assert engine(only_llama_server_drafts, 1) == "llama-server"


@pytest.mark.parametrize(("context", "contexts"), [(None, [131072, 65536, 32768, 16384, 8192, 4096]), (9000, [9000])])
def test_after_memory_ran_out_vllm_goes_without_graphs_and_then_with_ever_less_cache(context, contexts):
    machine = cards(79)
    ladder = [plan(machine, FP8.geometry, context, 4, "vllm")]
    while lower := step_down(machine, FP8.geometry, ladder[-1], context):
        ladder.append(lower)
    made = [launch_of(each, machine, Path("python"), Path("model"), "m") for each in ladder]
    assert [each.context for each in made[1:]] == contexts
    assert ["--enforce-eager" in each.command for each in made] == [False, *[True] * len(contexts)]
    caches = [int(flags_of(each)["--kv-cache-memory-bytes"]) for each in made]
    assert all(lower < higher for higher, lower in pairwise(caches))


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


@pytest.mark.parametrize(("speculates", "sent"), [(False, 0.05), (True, 0)])
def test_min_p_is_left_out_while_vllm_drafts_since_it_would_refuse_the_request(speculates, sent):
    bodies = []

    def answer(request):
        bodies.append(json.loads(request.content))
        return httpx2.Response(200, text='data: {"choices": [], "usage": {}}\n\n')

    async def generate():
        async with httpx2.AsyncClient(transport=httpx2.MockTransport(answer), base_url="http://engine") as client:
            tokenizer = SimpleNamespace(decode_stream=lambda ids: None)
            engine = Vllm(EngineProcess("vLLM", client, Path("log")), 99, tokenizer, speculates)
            await collected(engine.generate([1], Sampling(min_p=0.05), 1))

    asyncio.run(generate())
    assert [body["min_p"] for body in bodies] == [sent]
