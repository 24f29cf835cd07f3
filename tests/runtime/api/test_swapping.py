"""A request that names another stored model."""

import shutil

from tests.scripted_models import write_model


def test_a_stored_model_is_listed_and_loaded_by_the_first_valid_request_that_names_it(served):
    inhouse = served.inhouse
    (folder := inhouse.home / "models" / "acme--Other").mkdir(parents=True)
    try:
        write_model(folder / "model.gguf")
        assert [model.id for model in served.openai.models.list()] == [served.model, "acme/Other"]
        assert served.openai.models.retrieve("acme/Other").id == "acme/Other"
        before = len(inhouse.loads)
        assert (served.chat(model="acme/other", messages=[]).status_code, len(inhouse.loads)) == (400, before)
        for name in ("acme/Other", served.model, "acme/Other"):
            served.script(f"I am {name}.")
            reply = served.chat(model=name).json()
            assert (reply["model"], reply["choices"][0]["message"]["content"]) == (name, f"I am {name}.")
        assert [load["--model"] for load in inhouse.loads[before:]] == [str(folder / "model.gguf")]
    finally:
        shutil.rmtree(folder)
