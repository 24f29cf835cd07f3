import re

import pytest

from inhouse.hardware.errors import UsageProblem
from inhouse.models.catalog import EMBEDDER, Entry, best_for, catalog, chat_models, lookup
from inhouse.models.profile import profile_for
from tests.hardware.hosts import GIB, host


@pytest.mark.parametrize("name", ["smollm2-135m", "SmolLM2-135M", "huggingfacetb/smollm2-135m-instruct"])
def test_a_model_is_found_by_its_name_or_repository_in_any_case(name):
    assert lookup(name) is catalog()["smollm2-135m"]


def test_any_other_repository_is_taken_as_it_is():
    assert lookup("Acme/Coder-7B.v2").repository == "Acme/Coder-7B.v2"


def test_a_near_miss_is_pointed_out():
    with pytest.raises(UsageProblem, match=r"Did you mean smollm2-1\.7b\?"):
        lookup("smolm2-1.7b")


@pytest.mark.parametrize("name", ["", "zzz", "a/b/c", "../up", "owner/..", "owner/two words"])
def test_an_unknown_name_lists_the_chat_models(name):
    with pytest.raises(UsageProblem) as raised:
        lookup(name)
    assert "Did you mean" not in raised.value.cause
    assert "smollm2-135m" in raised.value.remedy
    assert EMBEDDER not in raised.value.remedy


@pytest.mark.parametrize("entry", catalog().values(), ids=catalog())
def test_every_entry_pins_its_weights_and_gives_its_size(entry):
    pins = [pin for name, pin in entry.files.items() if name.endswith((".gguf", ".safetensors", ".onnx"))]
    assert pins
    assert all(re.fullmatch("[0-9a-f]{64}", pin) for pin in pins)
    assert entry.name == entry.name.lower()
    assert entry.size > 0
    assert entry.kv_per_token > 0 or entry.kind == "embedder"


CANDIDATES = [
    Entry(name="large", repository="a/large", size=16 * GIB, kv_per_token=2**17, context=2**15),
    Entry(name="medium", repository="a/medium", size=6 * GIB, on_cpu=True),
    Entry(name="small", repository="a/small", size=GIB, on_cpu=True),
]


@pytest.mark.parametrize(
    ("ram", "cards", "best"),
    [
        pytest.param(8, [24], "large", id="a card with room"),
        pytest.param(8, [12, 12], "large", id="two cards together"),
        pytest.param(8, [19], "medium", id="room for the weights but not their cache"),
        pytest.param(512, [], "medium", id="fits in RAM but is slow there"),
        pytest.param(8, [], "small", id="the system keeps some RAM"),
        pytest.param(32, [1], "medium", id="a busy card"),
        pytest.param(2, [], None, id="nothing fits"),
    ],
)
def test_the_best_model_is_the_first_that_fits(ram, cards, best):
    entry = best_for(host(ram, cards), CANDIDATES)
    assert (entry and entry.name) == best


def test_a_small_machine_is_offered_a_model_from_the_catalog():
    assert best_for(host(ram_gib=4), chat_models()).name == "smollm2-135m"


def test_only_weak_models_get_aids():
    assert profile_for(1_700_000_000).aids
    assert not profile_for(27_000_000_000).aids
