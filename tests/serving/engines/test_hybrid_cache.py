"""A hybrid model's cache cannot be wound back freely, which SmolLM2 hides. These run a tiny random qwen35."""

import asyncio
import contextlib
import shutil
import subprocess
from dataclasses import replace

import pytest

from inhouse.models.profile import Sampling
from inhouse.serving.engines.launch import loaded
from inhouse.serving.engines.protocol import Constraint
from inhouse.serving.grammar.gbnf import Grammar, literal
from inhouse.serving.planning.kinds import FORMS
from tests.models.blank_models import write_random
from tests.serving.examples import collected
from tests.serving.launches import ENGINES, ON_VULKAN, engine_named, launch_on_one_core

GREEDY = Sampling(temperature=0)
SPECULATING = "llama-server, speculating"
DIGITS = Constraint(Grammar().text("[0-9] root"))
NEAR_THE_END = 8
"""Tokens. An engine's checkpoint lies no further than this from a prompt's end."""
RANDOM_SAFETENSORS = """
import sys, torch, transformers as t
torch.manual_seed(0)
config = t.Qwen3_5TextConfig(
    vocab_size=49152, hidden_size=64, intermediate_size=128, num_hidden_layers=4, num_attention_heads=2,
    num_key_value_heads=1, head_dim=64, linear_num_key_heads=2, linear_num_value_heads=2, linear_key_head_dim=32,
    linear_value_head_dim=32, initializer_range=0.2, eos_token_id=2, tie_word_embeddings=False,
)
t.Qwen3_5ForCausalLM(config).save_pretrained(sys.argv[1])
"""


@pytest.fixture(scope="module")
def run():
    with asyncio.Runner() as runner:
        yield lambda work: runner.run(asyncio.wait_for(work, 900))


@pytest.fixture(
    scope="module", params=[SPECULATING, ON_VULKAN, *(each for each in ENGINES if each.values != ("vllm",))]
)
def engine(request, run, program_of, small_model_for, tmp_path_factory):
    name, path = engine_named(request.param), tmp_path_factory.mktemp("hybrid")
    if "gguf" in FORMS[name]:
        path = write_random(path / "hybrid.gguf", "qwen35")
    else:
        subprocess.run([program_of("transformers"), "-c", RANDOM_SAFETENSORS, path], check=True)
        config = path / "config.json"
        if name == "mlx":  # It knows the architecture only by the name of the model with vision.
            config.write_text(config.read_text().replace("qwen3_5_text", "qwen3_5"))
        for file in small_model_for(name).path.glob("tokenizer*"):
            shutil.copy(file, path)
    program = program_of(name if request.param == SPECULATING else request.param)
    launch, stack = launch_on_one_core(request.param, program, path, 2048), contextlib.AsyncExitStack()
    if request.param == SPECULATING:
        launch = replace(launch, command=(*launch.command, "--spec-type", "ngram-simple"))
    yield run(stack.enter_async_context(loaded(launch)))
    run(stack.aclose())


@pytest.fixture
def step(run, engine):
    def step(prompt, constraint=DIGITS, most=12):
        *chunks, end = run(collected(engine.generate(prompt, GREEDY, most, constraint)))
        return [token for chunk in chunks for token in chunk.ids], end.usage

    return step


@pytest.fixture
def afresh(step):
    """What the model writes with nothing in its cache."""

    def afresh(prompt):
        step([5, 6], most=1)
        reply, usage = step(prompt)
        assert usage.cached == 0
        return reply

    return afresh


def words(start, count):
    return [300 + (start + at * at) % 199 for at in range(count)]


def test_what_the_model_writes_depends_on_its_whole_past(afresh):
    assert afresh(words(0, 40) + words(9, 6)) != afresh(words(1, 40) + words(9, 6))


def test_each_step_reads_only_what_is_new(step, afresh):
    prompt, ending = words(2, 150), Constraint(Grammar().text(literal("12 34 56")))
    for number in range(3):
        prompt = prompt + step(prompt, ending, 50)[0]
        seen, prompt = len(prompt), prompt + words(number, 20)
        reply, usage = step(prompt, most=1)
        assert usage.cached == seen
    assert step(prompt)[0] == afresh(prompt)
    assert reply


def test_a_reply_that_is_given_up_costs_only_the_end_of_its_prompt(run, engine, step, afresh):
    prompt = words(3, 300)

    async def abandon():
        async with contextlib.aclosing(engine.generate(prompt, GREEDY, 1000, DIGITS)) as output:
            for _ in range(5):
                await anext(output)

    run(abandon())
    reply, usage = step(prompt + words(4, 20))
    assert usage.cached >= len(prompt) - NEAR_THE_END
    assert reply == afresh(prompt + words(4, 20))


def test_a_copy_that_departs_from_its_original_is_kept_whole(step):
    """A draft from the original runs on past the change, and the engine has to take that back."""
    original, changed = ("".join(f"{n * n % 97}," for n in range(count)) for count in (60, 40))
    prompt = words(5, 20)
    for text in (original, changed + "7;", "8;"):
        reply, usage = step(prompt, Constraint(Grammar().text(literal(text))), 600)
        assert text is original or usage.new == 5
        prompt = prompt + reply + words(6, 5)


def test_another_task_after_the_same_fixed_start_gets_the_same_reply_as_afresh(run, engine, afresh):
    """Only the worker makes a checkpoint there. llama-server, which restores a saved state, passes the field over."""
    start = words(7, 100)
    for task in (words(8, 40), words(8, 40) + words(9, 40), words(10, 40)):
        *chunks, end = run(collected(engine.generate(start + task, GREEDY, 12, DIGITS, [len(start)])))
    assert end.usage.cached == len(start) or engine.process.name == "llama-server"
    assert [token for chunk in chunks for token in chunk.ids] == afresh(start + task)
