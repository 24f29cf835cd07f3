import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.scripted")


def pytest_addoption(parser):
    parser.addoption("--update-snapshots", action="store_true", help="Write the files in tests/prompts/snapshots anew.")


def pytest_configure(config):
    for marker in (
        "small_model: the scripted model is small, so the small profile and SmolLM2's dialect apply",
        "settings(**settings): every command of the test has these settings in place of the defaults",
        "own_daemon: the test's commands start a daemon of their own, which the test may inspect or stop",
    ):
        config.addinivalue_line("markers", marker)


@pytest.fixture
def inhouse(request, tmp_path):
    """Give the real command with a scratch project, a home of its own and the scripted engine.

    It has the configuration that users get, unless the test has one of the markers above.
    """
    from tests import shared_daemon
    from tests.scripted import Inhouse
    from tests.scripted_models import write_model

    changed = {}
    for marker in request.node.iter_markers("settings"):
        changed = marker.kwargs | changed
    command = Inhouse(tmp_path, **changed)
    if request.node.get_closest_marker("small_model"):
        write_model(command.model)
    if not request.node.get_closest_marker("own_daemon"):
        shared_daemon.join(command.paths)
    yield command
    command.close()


@pytest.fixture
def in_process(inhouse, monkeypatch):
    """Give `inhouse`, and set this process's variables as its commands get them, so that none has to be started."""
    from tests.forking import without_indexer

    for name, value in inhouse.variables().items():
        monkeypatch.setenv(name, value)
    with without_indexer():
        yield inhouse


@pytest.fixture(autouse=True)
def online(monkeypatch):
    """Start each test online, since a process that has gone offline stays so."""
    monkeypatch.setattr("inhouse.models.offline._imposed", None)
