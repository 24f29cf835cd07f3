import asyncio
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inhouse.models.memory import MIB
from inhouse.models.metadata.gguf_file import read_contents
from inhouse.serving.engines.command_line import launch_of
from inhouse.serving.engines.launch import loaded
from inhouse.serving.planning.planner import plan
from inhouse.serving.planning.tuning import Tuning, tuned
from tests.hardware.hosts import host
from tests.models.blank_models import SHAPES, write_blank
from tests.serving.launches import logged_buffers
from tests.serving.planning.test_planner import GEOMETRIES, HOSTS, flags

HEADED = SHAPES["qwen35"].model_copy(update={"drafting": 1})
TUNINGS = st.builds(
    Tuning, st.none(), st.sampled_from([None, 128, 2048]), st.none() | st.booleans(), st.sampled_from([None, 0, 16])
)


@settings(max_examples=60)
@given(HOSTS, GEOMETRIES, st.sampled_from([1, 8]), TUNINGS, st.booleans())
def test_tuning_takes_only_memory_that_is_left_over(machine, geometry, slots, tuning, has_head):
    geometry = replace(geometry, head=300 * MIB * (has_head and geometry.shape.drafting and geometry.shape.layers > 0))
    if plain := plan(machine, geometry, slots=slots):
        quick = tuned(machine, geometry, plain, tuning)
        assert all(budget.spare >= 0 for budget in quick.budgets)
        kept = [(p.load.context, p.load.slots, p.load.cache_type, p.layers_in_ram) for p in (plain, quick)]
        assert kept[0] == kept[1]
        assert quick.load.cache_type == "f16" or quick.load.flash_attention


def test_a_head_is_used_on_a_card_if_the_file_has_one(tmp_path):
    def guesses(shape, machine, tuning=Tuning()):  # noqa: B008
        geometry = read_contents(write_blank(tmp_path / "blank.gguf", "qwen35", shape)).geometry
        return flags(tuned(machine, geometry, plan(machine, geometry), tuning)).get("--spec-type")

    card = host(cards_gib=[8])
    assert guesses(HEADED, card) == "ngram-simple,draft-mtp"
    assert guesses(HEADED, host()) == guesses(SHAPES["qwen35"], card) == "ngram-simple"
    assert guesses(HEADED, card, Tuning(draft=0, draft_head=False)) is None


def test_drafts_are_short_only_where_a_wrong_one_costs_just_its_own_tokens(tmp_path):
    def draft(kind, machine):
        geometry = read_contents(write_blank(tmp_path / "blank.gguf", kind, SHAPES[kind])).geometry
        return tuned(machine, geometry, plan(machine, geometry), Tuning()).load.draft

    assert [draft("llama", host()), draft("qwen35", host()), draft("llama", host(cards_gib=[8]))] == [15, 48, 48]


def test_a_build_that_is_too_old_is_refused_once_with_the_remedy(inhouse):
    run = inhouse("run", "Say so.", replies=["So."], loading="old")
    assert (run.status, len(inhouse.loads)) == (3, 1)
    assert f"{inhouse.server} does not know the option --kv-unified-per-slot" in run.err
    assert "b10662 or later" in run.err
    assert "inhouse engines install llama-server" in run.err


def test_a_round_cache_gets_spare_cells_that_no_request_can_use(llama_server, tmp_path):
    path, machine = write_blank(tmp_path / "blank.gguf", "llama", SHAPES["llama"]), host(cores=1)
    geometry = read_contents(path).geometry
    odd, even = (tuned(machine, geometry, plan(machine, geometry, size), Tuning()) for size in (1792, 2048))

    async def context():
        async with loaded(launch_of(even, machine, llama_server, path, path.name)) as engine:
            return engine.context

    assert (odd.load.cells, even.load.cells, asyncio.run(context())) == (1792, 2304, 2048)


@pytest.mark.parametrize("slots", [1, 3])
def test_the_engine_takes_no_more_for_a_head_than_was_planned(llama_server, tmp_path, slots):
    path, machine = write_blank(tmp_path / "blank.gguf", "qwen35", HEADED), host(cores=1)
    geometry = read_contents(path).geometry
    plain = plan(machine, geometry, 4096, slots)
    quick = tuned(machine, geometry, plain, Tuning(draft_head=True))
    before, after = (asyncio.run(logged_buffers(llama_server, path, each)) for each in (plain, quick))
    assert after["KV"] > before["KV"]
    assert sum(after.values()) - sum(before.values()) <= quick.ram.used - quick.prompt_cache - plain.ram.used
