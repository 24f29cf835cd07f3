import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.scripted")


def pytest_addoption(parser):
    parser.addoption("--update-snapshots", action="store_true", help="Write the files in tests/prompts/snapshots anew.")


@pytest.fixture
def inhouse(tmp_path):
    """The real command, with a scratch project, a home of its own and the scripted engine."""
    from tests.scripted import Inhouse

    command = Inhouse(tmp_path)
    yield command
    command.close()


@pytest.fixture
def in_process(inhouse, monkeypatch):
    """`inhouse`, with this process's variables as its commands get them. That is quicker than starting one."""
    for name, value in inhouse.variables().items():
        monkeypatch.setenv(name, value)
    return inhouse


@pytest.fixture(autouse=True)
def online(monkeypatch):
    """A process that has gone offline stays so, which would outlast a test."""
    monkeypatch.setattr("inhouse.models.offline._imposed", None)
