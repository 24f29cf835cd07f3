"""Plans against the real engine: what it says it has allocated, and what it holds after 50 steps."""

import asyncio
import re
import subprocess
from dataclasses import replace

import pytest

from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.models.memory import MIB, Load
from inhouse.models.metadata.gguf_file import read_contents
from inhouse.serving.engines.command_line import launch_of
from inhouse.serving.engines.llama.options import options
from inhouse.serving.planning.layout import Layout
from inhouse.serving.planning.planner import plan
from inhouse.serving.planning.tuning import Tuning, tuned
from tests.hardware.hosts import host
from tests.models.blank_models import SHAPES, write_blank
from tests.serving.launches import logged_buffers, peak_memory


@pytest.mark.parametrize("load", [Load(4000, flash_attention=False), Load(8192, "q8_0", slots=3)])
@pytest.mark.parametrize("architecture", SHAPES)
def test_the_engine_allocates_what_was_planned(llama_server, tmp_path, architecture, load):
    path = write_blank(tmp_path / "blank.gguf", architecture)
    launch = Layout(host(cores=1), read_contents(path).geometry, load).on(())
    made, parts = asyncio.run(logged_buffers(llama_server, path, launch)), launch.ram.parts
    assert made["KV"] + made.get("RS", 0) == pytest.approx(parts["cache"], abs=0.02 * MIB)
    assert made["compute"] <= parts["compute"]


def test_the_peak_after_50_steps_is_within_a_tenth_under_the_plan(llama_server, small_model):
    machine, geometry = replace(probe(), gpus=(), cores=1), read_contents(small_model.path).geometry
    launch = tuned(machine, geometry, plan(machine, geometry, 720), Tuning())
    peak = asyncio.run(peak_memory(launch_of(launch, probe(), llama_server, small_model.path, "")))
    assert peak <= launch.ram.used <= 1.1 * peak


def test_the_engine_knows_every_option_of_a_plan_for_two_cards(llama_server, tmp_path):
    path = write_blank(tmp_path / "blank.gguf", "mellum")
    launch = plan(host(cards_gib=[8]), read_contents(path).geometry, slots=4)
    launch = replace(launch, cards=launch.cards * 2, experts_in_ram=2)
    given, known = options(path, launch), subprocess.check_output([llama_server, "--help"], text=True)
    assert {word for word in given if word.startswith("--")} <= {*re.findall(r"[\w-]+", known)}
    given[given.index("--device") + 1] = "none"
    assert subprocess.run([llama_server, *given, "--version"], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    "trait", [{"fields": {"rope.dimension_sections": [11, 11, 10]}}, {"extra": ["v.patch_embed.bias"]}]
)
def test_what_is_taken_for_an_export_of_ollamas_really_does_not_load(llama_server, tmp_path, trait):
    contents = read_contents(write_blank(tmp_path / "blank.gguf", "qwen35", **trait))
    assert contents.ollama_trait
    with pytest.raises(Problem, match="while loading"):
        asyncio.run(logged_buffers(llama_server, contents.model.path, plan(host(cores=1), contents.geometry, 1024)))
