import contextlib

import pytest

from tests.runtime.api.served import Served
from tests.scripted import Inhouse


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    with contextlib.closing(Inhouse(tmp_path_factory.mktemp("served"))) as inhouse:
        # Its log goes to a pipe that nobody reads meanwhile, so it must stay under 64 KiB.
        served = Served(inhouse, "--context", "4096", "--parallel", "2", "--queue", "1")
        yield served
        served.stop()


@pytest.fixture
def served(shared):
    """One server for all tests, on the scripted engine."""
    shared.script()
    yield shared
    assert not [request["refusal"] for request in shared.requests if request["refusal"]]
