"""The path of a card, from its listing to a reply, with a real build for Vulkan on Mesa's lavapipe."""

import asyncio
from dataclasses import replace

import pytest

from inhouse.models.memory import MIB, Load
from inhouse.models.metadata.gguf_file import read_contents
from inhouse.models.profile import Sampling
from inhouse.serving.engines.command_line import launch_of
from inhouse.serving.engines.launch import loaded
from inhouse.serving.planning.layout import CARD_MARGIN, Layout
from inhouse.serving.planning.planner import plan
from inhouse.serving.planning.tuning import Tuning, tuned
from tests.models.blank_models import SHAPES, write_blank, write_random
from tests.serving.examples import collected
from tests.serving.launches import VULKAN, logged_buffers, seen_by

pytestmark = pytest.mark.engines
CONTEXT = 2048


@pytest.fixture(scope="module")
def server(program_of):
    return program_of(VULKAN)


@pytest.fixture(scope="module")
def machine(server):
    return seen_by(server)


def with_less_than(whole, machine, shortfall):
    """The host, with a card that has `shortfall` bytes too few for the plan `whole`."""
    (card,) = whole.cards
    return replace(machine, gpus=(replace(card.gpu, memory_free=card.budget.used + CARD_MARGIN - shortfall),))


def assert_the_card_holds_what_was_planned(server, path, launch):
    (card,) = launch.cards
    made = asyncio.run(logged_buffers(server, path, launch, device=card.gpu.device))
    parts = card.budget.parts
    assert made["model"] == pytest.approx(parts["weights"], abs=0.02 * MIB)
    assert made.get("KV", 0) + made.get("RS", 0) == pytest.approx(parts["cache"], abs=0.02 * MIB)
    assert made["compute"] <= parts["compute"]


def written(server, machine, path, launch):
    async def write():
        async with loaded(launch_of(launch, machine, server, path, path.name)) as engine:
            prompt = await engine.tokenize(["One, two, three, four,"])
            *chunks, _ = await collected(engine.generate(prompt, Sampling(temperature=0), 4, None))
        return "".join(chunk.text for chunk in chunks)

    return asyncio.run(write())


def test_a_device_that_no_probe_knows_is_listed_and_counted_in_the_ram(machine):
    (gpu,) = machine.gpus
    assert (gpu.kind, gpu.device, gpu.shares_ram, "llvmpipe" in gpu.name) == ("vulkan", "Vulkan0", True, True)
    assert 0 < gpu.memory_free <= gpu.memory


@pytest.mark.parametrize("load", [Load(4000), Load(8192, "q8_0", slots=3)])
@pytest.mark.parametrize("architecture", SHAPES)
def test_a_whole_model_takes_of_the_card_what_was_planned(server, machine, tmp_path, architecture, load):
    path = write_blank(tmp_path / "blank.gguf", architecture)
    launch = Layout(machine, read_contents(path).geometry, load).on(machine.gpus)
    assert launch.placement == "gpu"
    assert_the_card_holds_what_was_planned(server, path, launch)


@pytest.mark.parametrize(
    ("architecture", "in_ram"), [("llama", "layers_in_ram"), ("qwen35", "layers_in_ram"), ("mellum", "experts_in_ram")]
)
def test_a_model_that_is_split_fits_as_planned(server, machine, tmp_path, architecture, in_ram):
    path = write_random(tmp_path / "random.gguf", architecture)
    geometry = read_contents(path).geometry
    whole = Layout(machine, geometry, Load(CONTEXT, "q8_0")).on(machine.gpus)
    tight = with_less_than(whole, machine, MIB)
    launch = plan(tight, geometry, CONTEXT)
    assert 0 < getattr(launch, in_ram) < geometry.shape.layers
    assert_the_card_holds_what_was_planned(server, path, launch)


@pytest.mark.parametrize("shortfall", [0, 30 * MIB], ids=["whole", "split"])
def test_a_trained_model_counts_on(server, machine, small_model, shortfall):
    geometry = read_contents(small_model.path).geometry
    whole = Layout(machine, geometry, Load(CONTEXT, "q8_0")).on(machine.gpus)
    host = with_less_than(whole, machine, shortfall) if shortfall else machine
    launch = plan(host, geometry, CONTEXT)
    assert (len(launch.cards), bool(launch.layers_in_ram)) == (1, bool(shortfall))
    assert written(server, host, small_model.path, launch) == " five, six,"


def test_a_draft_head_goes_on_the_card(server, machine, tmp_path):
    path = write_random(tmp_path / "random.gguf", "qwen35", SHAPES["qwen35"].model_copy(update={"drafting": 1}))
    geometry = read_contents(path).geometry
    planned = plan(machine, geometry, CONTEXT)
    drafting = tuned(machine, geometry, planned, Tuning())
    assert drafting.load.draft_head
    made = asyncio.run(logged_buffers(server, path, drafting, device="Vulkan0"))
    parts = drafting.cards[0].budget.parts
    assert made["model"] == pytest.approx(parts["weights"] + geometry.head, abs=0.02 * MIB)
    assert sum(made.values()) <= sum(parts.values()) - parts["engine"]
    assert written(server, machine, path, drafting)
