import asyncio
import os
import subprocess

import pytest

from inhouse.agent.permissions.guard import Guard
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.checkpoints.recorder import Caps, Checkpoints
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.locks import Locks
from inhouse.serving.chat import Call
from tests.calling import run_call
from tests.scripted import PATIENCE

FILES = {"a.txt": b"\xef\xbb\xbfone\r\ntwo\r\n", "src/b c.sh": b"true", ".gitignore": b"*.log\n", "run.log": b"log\n"}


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
    """Calls a tool, and gives its output and whether that is an error. A test's calls are those of one run."""
    seen = {}

    def use(name, seconds=PATIENCE, plain_results=False, **arguments):
        guard = Guard(Sandbox(Workspace(root, (root / "state",)), environment))
        context = ToolContext(guard, seconds, 400, seen=seen, plain_results=plain_results)
        return asyncio.run(run_call(context, Call(name, arguments)))

    return use


@pytest.fixture
def begin(root, environment, tmp_path):
    """Starts a session's checkpoints on the files as they are."""
    names = iter(range(100))

    def begin(workspace=None, state=tmp_path, store_bytes=2**30, ignored_bytes=2**20):
        workspace = workspace or Workspace(root)
        store = Store(state / "store", Locks(state / "locks"), workspace.root)
        checkpoints = Checkpoints(workspace, store, f"session-{next(names)}", Caps(store_bytes, 2**20, ignored_bytes))
        checkpoints.begin(asyncio.run(source_files(Sandbox(workspace, environment))))
        return Changes(checkpoints, lambda event: None)

    return begin


@pytest.fixture
def files(root):
    for name, data in FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(data)
    (root / "src/b c.sh").chmod(0o755)
    (root / "empty").mkdir()
    (root / "link").symlink_to("a.txt")


@pytest.fixture
def changes(files, begin):
    """With no room for ignored files, so that run.log has no copy."""
    return begin(ignored_bytes=0)


@pytest.fixture
def shell(root):
    return lambda command: subprocess.run(["bash", "-ec", command], cwd=root, check=True, stdout=-1).stdout.decode()


@pytest.fixture
def by_a_call(changes, shell):
    def by_a_call(command):
        with changes.step("call"):
            shell(command)
        return changes.just_changed

    return by_a_call


@pytest.fixture
def undo(changes):
    """Undoes the steps with these numbers, or all, and gives the plan."""

    def undo(*numbers, overwrite=False):
        steps = [step for step in changes.steps if step.number in numbers or not numbers]
        plan = changes.plan([edit for step in steps for edit in step.edits], overwrite=overwrite)
        assert changes.carry_out("undo", plan) == {}
        return plan

    return undo
