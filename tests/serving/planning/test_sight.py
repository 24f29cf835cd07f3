"""Where a plan puts the encoder for images, and what the engine is then told."""

from dataclasses import replace
from pathlib import Path

import pytest

from inhouse.hardware.imagined import imagine
from inhouse.models.catalog import lookup
from inhouse.serving.engines.command_line import launch_of
from inhouse.serving.planning.planner import plan
from inhouse.serving.planning.reasons import sight
from inhouse.serving.planning.sight import with_sight


def launched(cards, model, engine="llama-server", ram="64GiB", **options):
    machine = imagine(cards, ram, 0)
    geometry = lookup(model).geometry
    blind = plan(machine, geometry, 32768, engine=engine)
    seeing = with_sight(machine, geometry, blind, **options)
    assert seeing.load == blind.load
    assert all(budget.spare >= 0 for budget in seeing.budgets)
    return seeing, launch_of(seeing, machine, Path("engine"), Path("m"), "m", projector=Path("mmproj.gguf"))


def test_a_card_with_room_holds_the_projector():
    found, launch = launched(["rtx4090"], "qwen3.8-27b")
    assert found.cards[0].budget.parts["sight"] == found.sight > lookup("qwen3.8-27b").projector.size
    assert launch.sees and "mmproj.gguf" in launch.command and "--no-mmproj-offload" not in launch.command
    assert launch.variables["MTMD_BACKEND_DEVICE"] == found.cards[0].gpu.device
    assert sight(found) == "Seeing images takes 1.2 GiB, with the encoder on the GPU."


@pytest.mark.parametrize(("model", "may_use_card"), [("qwen3.6-35b-a3b", True), ("qwen3.8-27b", False)])
def test_beside_a_full_card_it_stays_in_ram_and_images_get_fewer_tokens(model, may_use_card):
    found, launch = launched(["rtx4090"], model, may_use_card=may_use_card)
    assert found.ram.parts["sight"] == found.sight
    assert {"--no-mmproj-offload", "--image-max-tokens"} <= set(launch.command)
    assert "of RAM, and is slow" in sight(found)


def test_without_room_the_model_runs_and_does_not_see():
    machine = imagine([], "64GiB", 0)
    geometry = lookup("qwen3.5-4b").geometry
    blind = plan(machine, geometry)
    full = replace(blind, ram=replace(blind.ram, free=blind.ram.used + blind.ram.margin))
    assert with_sight(machine, geometry, full) == full
    assert "sees no images" in sight(full)
    assert "--mmproj" not in launch_of(full, machine, Path("engine"), Path("m"), "m").command


@pytest.mark.parametrize(("model", "sees"), [("qwen3.8-27b:int4", True), ("gpt-oss-20b:vllm-mxfp4", False)])
def test_vllm_loads_the_encoder_of_a_model_that_has_one(model, sees):
    _, launch = launched(["rtx5090"], model, "vllm")
    assert launch.sees == ("--enable-scale-out" in launch.command) == sees
    assert ("--language-model-only" in launch.command) != sees


def test_another_engine_says_that_it_cannot():
    found, launch = launched([], "qwen3.5-4b", "llama-cpp-python")
    assert (launch.sees, sight(found)) == (False, "llama-cpp-python cannot show the model images. llama-server can.")
