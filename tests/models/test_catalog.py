import re

import pytest

from inhouse.hardware.errors import UsageProblem
from inhouse.models.catalog import catalog, lookup, with_own
from inhouse.models.metadata.geometry import estimated
from inhouse.models.profile import profile_for

CHAT = {name: entry for name, entry in catalog().items() if entry.kind == "chat"}


@pytest.mark.parametrize("name", ["smollm2-135m", "SmolLM2-135M", "huggingfacetb/smollm2-135m-instruct"])
def test_a_model_is_found_by_its_name_or_repository_in_any_case(name):
    assert lookup(name) is catalog()["smollm2-135m"]


def test_any_other_repository_is_taken_as_it_is():
    assert lookup("Acme/Coder-7B.v2").repository == "Acme/Coder-7B.v2"


def test_a_near_miss_is_pointed_out():
    with pytest.raises(UsageProblem, match=r"Did you mean smollm2-1\.7b\?"):
        lookup("smolm2-1.7b")


@pytest.mark.parametrize("name", ["", "zzz", "a/b/c", "../up", "owner/..", "owner/two words", "a/b:../up"])
def test_an_unknown_name_leads_to_the_list(name):
    with pytest.raises(UsageProblem) as raised:
        lookup(name)
    assert "Did you mean" not in raised.value.cause
    assert "inhouse models" in raised.value.remedy


def test_a_quantisation_is_named_after_a_colon():
    assert lookup("qwen3.8-27b:UD-Q4_K_M") is catalog()["qwen3.8-27b"]
    assert lookup("unsloth/Qwen3.8-27B-GGUF:ud-iq3_xxs").name == "qwen3.8-27b:ud-iq3_xxs"
    assert (lookup("a/b:q8_0").name, lookup("a/b:q8_0").quantisation) == ("a/b:Q8_0", "Q8_0")
    with pytest.raises(UsageProblem, match=r"qwen3\.8-27b:ud-q3_k_xl"):
        lookup("qwen3.8-27b:q2")


@pytest.mark.parametrize("entry", CHAT.values(), ids=CHAT)
def test_every_entry_is_complete_and_its_shape_agrees_with_its_size(entry):
    assert all(re.fullmatch("([0-9a-f]{64})?", pin) for pin in entry.files.values())
    assert all(entry.quantisation in name for name in entry.files if name.endswith(".gguf"))
    assert entry.licence
    assert entry.dialect
    bits = 16 * entry.size / estimated(entry.shape, "F16").size
    # Safetensors keep their embeddings wide, and some have a model for images too.
    assert -0.3 < bits - int(re.search(r"\d+", entry.quantisation)[0]) < (1.4 if entry.form == "gguf" else 5)


def test_other_engines_names_more_forms_of_a_users_model(tmp_path):
    (tmp_path / "models.toml").write_text('[ours]\npath = "a.gguf"\nother_engines.mlx = ["us/a-4bit"]')
    entry = lookup("ours:mlx", with_own(tmp_path / "models.toml"))
    assert (entry.form, entry.repository, entry.path) == ("mlx", "us/a-4bit", None)


def test_the_user_adds_entries_and_replaces_them(tmp_path):
    text = 'format = 1\n[ours]\npath = "wé ights/a.gguf"\n["qwen3.8-27b"]\nrepository = "us/mirror"\n'
    (tmp_path / "models.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    known = with_own(tmp_path / "models.toml")
    assert lookup("ours", known).path == tmp_path / "wé ights/a.gguf"
    assert [entry.repository for entry in known.values() if entry.model == "qwen3.8-27b"] == ["us/mirror"]
    assert known["mellum2.1"] is catalog()["mellum2.1"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[ours", "not valid TOML"),
        ("format = 2", "Upgrade"),
        ("ours = 3", "a table"),
        ("[ours]\nquantisations = 3\nrepository = 'a/b'", "a table"),
        ("[ours]", "repository or a path"),
        ("['../up']\nrepository = 'a/b'", "small letters"),
        ("[ours]\nrepo = 'a/b'", "repo: Extra"),
        ("[ours]\nrepository = 'a/b'\n[ours.quantisations.'../x']", "quantisation"),
        ("[ours]\nrepository = 'a/b'\nshape = { layers = 99999 }", "shape.layers"),
    ],
)
def test_a_wrong_entry_is_named(tmp_path, text, said):
    (tmp_path / "models.toml").write_text(text)
    with pytest.raises(UsageProblem, match=said):
        with_own(tmp_path / "models.toml")


def test_only_weak_models_get_aids():
    assert profile_for(1_700_000_000).aids
    assert not profile_for(27_000_000_000).aids


def test_every_gguf_is_pinned_by_its_digest_and_all_but_one_by_their_revision():
    pins = [(entry, pin) for entry in catalog().values() for name, pin in entry.files.items() if name.endswith(".gguf")]
    assert [entry.name for entry, pin in pins if len(pin) != 64] == []
    assert [entry.name for entry, _ in pins if len(entry.revision) != 40] == ["qwen2.5-coder-32b"]
