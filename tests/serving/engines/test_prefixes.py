"""Saved prefixes and speculation, on the real engine with tiny random models."""

import asyncio
import stat
from dataclasses import replace

import pytest

from inhouse.models.memory import MIB
from inhouse.models.metadata.gguf_file import read_contents
from inhouse.models.profile import Sampling
from inhouse.serving.engines.command_line import launch_of
from inhouse.serving.engines.launch import loaded
from inhouse.serving.engines.llama.prefixes import PrefixSaving, SavedStates
from inhouse.serving.engines.protocol import Constraint
from inhouse.serving.grammar.gbnf import Grammar, literal
from inhouse.serving.planning.planner import plan, with_prompt_cache
from inhouse.serving.planning.tuning import Tuning, tuned
from tests.hardware.hosts import host
from tests.models.blank_models import write_random
from tests.serving.engines.test_hybrid_cache import DIGITS, words
from tests.serving.examples import collected

GREEDY, MACHINE = Sampling(temperature=0), host(cores=1)
SYSTEM, EXAMPLES = words(1, 100), words(2, 50)
FIXED = (100, 150)


@pytest.fixture(scope="module", params=["llama", "qwen35"])
def model(request, tmp_path_factory):
    return write_random(tmp_path_factory.mktemp("tiny") / f"{request.param}.gguf", request.param)


def launch_for(server, model, tuning=Tuning(), slots=1, on_a_card=True):  # noqa: B008
    geometry = read_contents(model).geometry
    planned = tuned(MACHINE, geometry, plan(MACHINE, geometry, 2048, slots), tuning)
    assert planned.load.slots == slots
    kept = min(slots, 2) if on_a_card else 0
    return launch_of(with_prompt_cache(planned, geometry.shape, kept), MACHINE, server, model, "tiny")


@pytest.fixture
def process(llama_server, model, tmp_path):
    """Gives what a new engine writes for each prompt, and its usage."""

    async def process(*prompts, max_bytes=64 * MIB, slots=1, on_a_card=True, at_once=False):
        states = SavedStates(tmp_path / "states", max_bytes, "one")
        saving = PrefixSaving(states, rewinds=model.stem == "llama", keeps_displaced=on_a_card) if max_bytes else None
        launch = launch_for(llama_server, model, slots=slots, on_a_card=on_a_card)
        async with loaded(replace(launch, saving=saving)) as engine:

            async def reply(ids, fixed):
                *chunks, end = await collected(engine.generate(ids, GREEDY, 12, DIGITS, fixed))
                return [token for chunk in chunks for token in chunk.ids], end.usage

            if at_once:
                return await asyncio.gather(*(reply(*prompt) for prompt in prompts))
            return [await reply(*prompt) for prompt in prompts]

    return lambda *prompts, **options: asyncio.run(process(*prompts, **options))


def task(number):
    return SYSTEM + EXAMPLES + words(10 + number, 30), FIXED


def test_no_later_run_or_engine_reads_the_fixed_part_again(process, tmp_path):
    long = (task(0)[0] + words(3, 700), ())
    (_, first), _, (_, second) = process(task(0), long, task(1))
    assert (first.cached, first.new, second.cached, second.new) == (0, 180, 150, 30)
    (reply, restored), (_, other) = process(task(2), (SYSTEM + words(4, 80), FIXED))
    assert (restored.cached, restored.new, other.cached) == (150, 30, 100)
    ((afresh, usage),) = process(task(2), max_bytes=0)
    assert (reply, usage.cached) == (afresh, 0)
    assert stat.S_IMODE((tmp_path / "states").stat().st_mode) == 0o700


def test_a_prompt_that_a_saved_state_displaced_is_not_read_again(process):
    aside = (words(5, 200), ())
    *_, (_, again) = process(task(0), aside, task(1), aside)
    assert again.new <= 4


@pytest.mark.parametrize("on_a_card", [True, False])
def test_a_server_restores_the_fixed_part_beside_the_conversations_that_it_holds(process, on_a_card):
    long = task(0)[0] + words(3, 400)
    prompts = (long, FIXED), task(1), (long + words(7, 20), FIXED)
    (_, first), (reply, second), (_, continued) = process(*prompts, slots=3, on_a_card=on_a_card)
    assert (first.cached, second.cached, continued.new <= 24) == (0, 150, True)
    ((again, restarted),) = process(task(1), slots=3, on_a_card=on_a_card)
    assert (again, restarted.cached) == (reply, 150)
    assert reply == process(task(1), max_bytes=0)[0][0]


def test_conversations_that_begin_together_read_the_fixed_part_once(process):
    replies = process(task(0), task(1), task(2), slots=3, at_once=True)
    assert [usage.cached >= 150 for _, usage in replies] == [False, True, True]


def test_idle_conversations_make_room_for_a_state(process):
    fixed = words(8, 900)
    first, second = ((fixed + words(number, 30), (900,)) for number in (1, 2))
    process(first, slots=3, on_a_card=False)
    *_, (_, usage) = process((words(5, 1800), ()), second, slots=3, on_a_card=False)
    assert usage.cached == 900


def test_a_damaged_state_is_made_anew_and_the_folder_keeps_to_its_bound(process, tmp_path):
    process(task(0))
    states = list((tmp_path / "states").iterdir())
    largest = max(file.stat().st_size for file in states)
    for file in states:
        file.write_bytes(file.read_bytes()[:2000])
    assert process(task(1), max_bytes=largest)[0][1].cached == 0
    assert [file.stat().st_size for file in (tmp_path / "states").iterdir()] == [largest]


@pytest.mark.parametrize("draft", [None, 16, 0])
def test_a_copy_is_drafted_unless_that_is_switched_off(llama_server, model, draft):
    text = "".join(chr(97 + n * n % 97 % 26) for n in range(70))  # This vocabulary spells letters in only one way.
    request = {"prompt": [5, 6], "temperature": 0, "grammar": Constraint(Grammar().text(literal(text * 2))).grammar}

    async def copy():
        async with loaded(launch_for(llama_server, model, Tuning(draft=draft))) as engine:
            return (await engine.client.post("/completion", json=request)).json()

    reply = asyncio.run(copy())
    assert reply["content"].startswith(text * 2)
    assert (reply["timings"].get("draft_n_accepted", 0) > 0) == (draft != 0)
