"""Commands that may change nothing: in plan mode, in an exploring sub-agent, and from the home folder."""

import asyncio
import contextlib
import socket

import pytest

from inhouse.agent.delegation import subagents
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.sandbox import Result, Sandbox
from inhouse.agent.tools import builtin
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import ToolError
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_here
from inhouse.serving.chat import Call
from tests.scripted import PATIENCE
from tests.trees import commit_all, lay, tree


def test_a_read_only_command_changes_only_scratch_files_and_reaches_no_server(fenced, root):
    lay(root.parent, {"out/kept": "", f"{root.name}/config/live.yml": "", f"{root.name}/a": "text\n"})
    commit_all(root)
    before = tree(root.parent)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        sandbox = fenced('[[rule]]\ndecision="deny"\npath="config/live.yml"\n', write=["~/out"], ports=[port])
        attempts = [
            "rm a",
            "chmod 700 a",
            "touch config/b",
            "touch ../out/b",
            "git tag b",
            f": </dev/tcp/127.0.0.1/{port}",
        ]
        line = "".join(f"({each}) 2>&- && echo '{each}'; " for each in attempts) + "cat a | tee ~/note"
        assert asyncio.run(sandbox.run(sandbox.line(line), PATIENCE, 4000, read_only=True)) == Result(0, "text\n")
    assert tree(root.parent) == before
    assert sandbox.sh("cp ~/note b; cat b") == Result(0, "text\n")


@pytest.mark.parametrize("tier", ["bubblewrap"], indirect=True)
def test_an_explorer_s_shell_is_read_only_and_stays_inside(fenced, root):
    tools = subagents.tools_for(subagents.BUILT_IN[0], builtin.TOOLS.values(), is_planning=False)
    assert all(tool.is_harmless for tool in tools)
    [bash] = [tool for tool in tools if tool.name == "bash"]
    context = ToolContext(Guard(fenced()), PATIENCE, 4000)
    assert "Read-only" in asyncio.run(bash.run(context, Call("bash", {"command": "touch a"}))).output
    for way in ("outside", "background"):
        assert "read-only" in asyncio.run(bash.refusal(context, Call("bash", {"command": "touch a", way: True})))


def test_from_home_nothing_is_writable_or_shown_but_outside_commands_run_there(root, environment, monkeypatch):
    monkeypatch.setenv("HOME", str(home := root.parent))
    lay(home, {"diary": "hush"})
    workspace = workspace_here(Paths(home / ".own", home / ".own", home / ".own/cache"), home)
    with pytest.raises(ToolError, match="home folder"):
        workspace.write("new", "")
    with contextlib.closing(Sandbox(workspace, environment)) as sandbox:
        line = ["bash", "-c", "cat diary ~/diary 2>&-; touch new 2>&- || echo refused"]
        assert asyncio.run(sandbox.run(line, PATIENCE, 400)) == Result(0, "refused\n")
        assert asyncio.run(sandbox.run(["cat", "diary"], PATIENCE, 400, outside=True)) == Result(0, "hush")
