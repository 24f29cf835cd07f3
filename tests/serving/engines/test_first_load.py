"""The question with a known answer that a first load asks."""

import asyncio

import pytest

from inhouse.serving.engines.launch import loaded
from inhouse.serving.engines.probe import FirstLoad, nonsense
from tests.models.blank_models import write_random
from tests.serving.launches import launch_on_one_core


def warning_of(server, path, record):
    async def ask():
        async with loaded(launch_on_one_core("llama-server", server, path, 1024)) as engine:
            return await nonsense(engine, "It", FirstLoad("", record))

    return asyncio.run(ask())


def test_a_real_model_answers_and_that_is_recorded(llama_server, small_model, tmp_path):
    assert warning_of(llama_server, small_model.path, tmp_path / "new/record") == ""
    assert (tmp_path / "new/record").exists()


def test_random_weights_are_nonsense_unless_the_answer_is_on_record(llama_server, tmp_path):
    path, record = write_random(tmp_path / "random.gguf", "llama"), tmp_path / "record"
    assert "It may be writing nonsense" in warning_of(llama_server, path, record)
    assert not record.exists()
    record.touch()
    assert warning_of(llama_server, path, record) == ""


@pytest.mark.settings(daemon=False)
def test_a_run_warns_of_nonsense_and_goes_on(inhouse):
    runs = [inhouse("run", "Say so.", replies=["So."], loading=how) for how in ("babbling", "end", "babbling")]
    assert [(run.status, "it wrote '!!!!'" in run.err) for run in runs] == [(0, True), (0, False), (0, False)]
