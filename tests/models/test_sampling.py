"""The sampling that a model's own files recommend, and the profile that it leads to."""

import json
from dataclasses import replace

import pytest

from inhouse.models.catalog import Entry, with_own
from inhouse.models.metadata.safetensors_folder import read_folder
from inhouse.models.metadata.sampling import from_generation_config, from_gguf_fields
from inhouse.models.profile import Aid, Sampling
from inhouse.runtime.provisioning.launching import profile_of
from tests.models.blank_models import write_folder


@pytest.fixture
def file(tmp_path):
    write_folder(tmp_path)
    (tmp_path / "generation_config.json").write_text(json.dumps({"temperature": 0.6, "top_k": 20, "eos_token_id": 2}))
    return replace(read_folder(tmp_path).model, parameters=9 * 10**9)


@pytest.mark.parametrize(
    ("config", "found"),
    [
        ({"do_sample": True, "top_p": 0.8, "min_p": 0}, {"top_p": 0.8, "min_p": 0}),
        ({"do_sample": False, "temperature": 0.7}, {"temperature": 0}),
        ({"temperature": "hot", "top_p": 7, "top_k": None, "min_p": float("nan")}, {}),
    ],
)
def test_a_generation_config_counts_as_far_as_it_makes_sense(config, found):
    assert from_generation_config(config) == found


def test_a_ggufs_numbers_are_read_as_they_were_written():
    fields = {"general.sampling.temp": 0.6000000238418579, "general.sampling.top_k": 20}
    assert from_gguf_fields(fields) == {"temperature": 0.6, "top_k": 20}


def test_the_files_change_the_default_and_an_entry_replaces_both(file):
    assert profile_of(Entry(name="ours"), file).sampling == Sampling(temperature=0.6, top_k=20)
    assert profile_of(Entry(name="ours", sampling=Sampling(top_p=0.5)), file).sampling == Sampling(top_p=0.5)


def test_an_entry_names_its_aids(file, tmp_path):
    (tmp_path / "models.toml").write_text('[ours]\npath = "a.gguf"\naids = ["brief"]')
    entry = with_own(tmp_path / "models.toml")["ours"]
    aided = profile_of(entry, file)
    assert (aided.aids, aided.extras, aided.sampling.temperature) == ({Aid.BRIEF}, set(), 0)
    assert profile_of(entry, file, frozenset()) == profile_of(Entry(name="ours"), file)
    assert profile_of(Entry(name="ours"), file).aids == set()
