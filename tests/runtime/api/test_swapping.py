"""A request that names another stored model."""

import shutil

import pytest

from inhouse.models.catalog import Entry
from inhouse.runtime.api.address import is_called
from tests.runtime.api.served import Served
from tests.scripted_models import write_model


def test_a_stored_model_is_listed_and_loaded_by_the_first_valid_request_that_names_it(served):
    inhouse = served.inhouse
    (folder := inhouse.home / "models" / "acme--Other").mkdir(parents=True)
    try:
        write_model(folder / "model.gguf")
        assert [model.id for model in served.openai.models.list()] == [served.model, "acme/Other"]
        assert served.openai.models.retrieve("acme/Other").id == "acme/Other"
        assert served.anthropic.models.retrieve("acme/Other").max_input_tokens == 4096
        before = len(inhouse.loads)
        assert (served.chat(model="acme/other", messages=[]).status_code, len(inhouse.loads)) == (400, before)
        for name in ("acme/Other", served.model, "acme/Other"):
            served.script(f"I am {name}.")
            reply = served.chat(model=name).json()
            assert (reply["model"], reply["choices"][0]["message"]["content"]) == (name, f"I am {name}.")
        assert [load["--model"] for load in inhouse.loads[before:]] == [str(folder / "model.gguf")]
    finally:
        shutil.rmtree(folder)


def test_a_model_is_listed_with_no_more_context_than_it_was_trained_on(inhouse):
    (folder := inhouse.home / "models" / "acme--Other").mkdir(parents=True)
    write_model(folder / "model.gguf")
    served = Served(inhouse, "--context", "65536", "--parallel", "2")
    assert served.anthropic.models.retrieve("acme/Other").max_input_tokens == 32768
    assert served.ollama.show("acme/Other").modelinfo["unknown.context_length"] == 32768
    served.stop()


@pytest.mark.parametrize(
    ("stored", "asked", "is_meant"),
    [
        ("coder:q8_0", "coder:q8_0", True),
        ("coder:q8_0", "Coder-Q8_0", True),
        ("coder:q8_0", "coder-q8_0:latest", True),
        ("coder", "coder:Q8_0", True),
        ("coder", "coder:latest", True),
        ("coder", "coder:q4_k_m", False),
        ("coder:q8_0", "coder", False),
    ],
)
def test_a_model_may_be_named_with_its_quantisation(stored, asked, is_meant):
    assert is_called(Entry(name=stored, quantisation="Q8_0"), asked) == is_meant
