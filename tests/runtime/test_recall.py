"""Memory from one run to the next, with the real embedder."""

import pytest

from inhouse.agent.events import Recalled
from inhouse.models.catalog import EMBEDDER, lookup
from inhouse.models.store import Store
from inhouse.runtime.paths import locate
from tests.scripted import call


@pytest.fixture
def embedder(inhouse):
    """Its place in the test's own store."""
    folder = Store(inhouse.home / "models").folder(lookup(EMBEDDER))
    folder.parent.mkdir()
    return folder


@pytest.fixture
def real_embedder(embedder):
    stored = Store(locate().models).folder(lookup(EMBEDDER))
    if not stored.exists():
        pytest.skip(f"The embedder is not stored. Run: inhouse pull {EMBEDDER}")
    embedder.symlink_to(stored)


def test_a_related_run_in_the_same_checkout_recalls_an_earlier_one(inhouse, real_embedder):
    (inhouse.project / ".git").mkdir()
    (inhouse.project / "docs").mkdir()
    replies = [call("write", path="units.py", content="fixed"), "Done."]
    inhouse("run", "Fix the conversion from Celsius to Fahrenheit.", replies=replies, memory=True)
    inhouse.project /= "docs"
    related = inhouse("run", "Converting Fahrenheit to Celsius is wrong too.", replies=["Done."], memory=True)
    assert "units.py" in related.prompts[0]
    assert "Recalled" in related.err
    unrelated = inhouse("run", "Add a licence file.", replies=["Done."], memory=True)
    assert (unrelated.of(Recalled), "Memory" in unrelated.err) == ([], False)

    (index,) = inhouse.home.glob("memory/*/chroma.sqlite3")
    index.write_bytes(b"damaged" * 1000)
    run = inhouse("run", "Fix the conversion.", replies=["Done."], memory=True)
    assert (run.status, run.err.count(f"delete {index.parent}")) == (0, 1)


@pytest.mark.parametrize("damaged", [False, True], ids=["missing", "damaged"])
def test_without_its_embedder_a_run_warns_and_goes_on(inhouse, embedder, damaged):
    if damaged:
        embedder.mkdir()
        for name in ("tokenizer.json", "model.onnx"):
            (embedder / name).write_text("damaged")
    run = inhouse("run", "Go.", replies=["Done."], memory=True)
    assert (run.status, run.err.count("Memory is off")) == (0, 1)
    assert f"inhouse pull {EMBEDDER}" in run.err
