import contextlib

import pytest

from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.knowledge import memories
from tests.embedding import ByTopic


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def open_memory(home, root):
    with contextlib.ExitStack() as stack:

        def open_memory(project=root, embedder=ByTopic().embedder, **settings):  # noqa: B008
            paths = Paths(home, home, home / "cache")
            return stack.enter_context(memories.opened(paths, Settings(**settings), project, embedder))

        yield open_memory


@pytest.fixture
def memory(open_memory):
    return open_memory()
