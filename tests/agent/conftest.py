import asyncio
import os

import pytest

from inhouse.agent import tools
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.bench import Bench
from inhouse.agent.workspace import Workspace
from inhouse.serving.chat import Call
from tests.scripted import PATIENCE


@pytest.fixture
def root(tmp_path):
    """A workspace inside a home folder, as most are."""
    folder = tmp_path.resolve() / "user" / "my project"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def environment(root):
    return {"PATH": os.environ["PATH"], "HOME": str(root.parent)}


@pytest.fixture
def use(root, environment):
    """Calls a tool, and gives its output and whether that is an error."""

    def use(name, seconds=PATIENCE, **arguments):
        bench = Bench(Sandbox(Workspace(root, (root / "state",)), environment), seconds, result_characters=400)
        return asyncio.run(tools.run(bench, Call(name, arguments)))

    return use
