import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from inhouse.hardware.errors import Problem
from tests.agent.memory.steps import add, listed, told
from tests.scripted import PATIENCE

REWRITING = [sys.executable, str(Path(__file__).with_name("rewriting_server.py"))]
TOOLS = {
    "add": {"tool": "keep", "arguments": {"text": "{text}", "user": "{scope}"}},
    "search": {"tool": "ask", "arguments": {"query": "{query}", "user": "{scope}"}},
    "list": {"tool": "ask", "arguments": {"user": "{scope}"}},
    "forget": {"tool": "drop", "arguments": {"name": "{id}"}},
    "timeout": PATIENCE,
}


def test_the_reference_server_needs_only_its_command(open_memory, root, tmp_path):
    if not (program := shutil.which("mcp-server-memory")):
        pytest.skip("The reference server is not on the PATH. Run: npm install -g @modelcontextprotocol/server-memory")
    graph = tmp_path / "graph.jsonl"
    server = {"command": [program], "environment": {"MEMORY_FILE_PATH": str(graph)}, "timeout": PATIENCE}
    memory = open_memory(memory_server=server)
    add(memory, "The parser port is 80.")
    name = add(memory, "The parser port is 81.", files=[root / "g.y"]).note.id
    assert (told(memory, "grammar"), told(memory, "picture")) == (["The parser port is 81."], [])
    assert told(open_memory(tmp_path / "other", memory_server=server), "grammar") == []
    (root / "g.y").write_text("new")
    assert told(memory, "grammar") == []
    memory.confirm(*memory.find(name))
    assert ("port is 81" in graph.read_text(), told(memory, "grammar")) == (True, ["The parser port is 81."])
    memory.forget(name)
    assert "port" not in graph.read_text()


@pytest.fixture(params=["command", "url"])
def way(request):
    if request.param == "command":
        yield {"command": REWRITING}
        return
    with socket.create_server(("127.0.0.1", 0)) as port:
        process = subprocess.Popen([*REWRITING, str(port.fileno())], pass_fds=[port.fileno()])
        yield {"url": f"http://127.0.0.1:{port.getsockname()[1]}/mcp"}
        process.kill()
        process.wait()


def test_another_server_is_used_through_the_tools_that_the_settings_name(way, open_memory):
    memory = open_memory(memory_server=TOOLS | way)
    add(memory, "The parser has {id}.")
    add(memory, "The logo is blue, mostly.", "user")
    assert told(memory, "grammar") == ["THE PARSER HAS {ID}."]
    assert [held.scope.name for held in memory.notes()] == ["project", "user"]
    memory.forget(memory.notes()[0].note.id)
    assert listed(memory) == ["THE LOGO IS BLUE, MOSTLY."]
    with pytest.raises(Problem, match="drop"):
        memory.scopes["user"].server.remove("unknown")


@pytest.mark.parametrize(("command", "said"), [(["sh", "-c", "echo no key >&2"], "no key"), (["absent-x"], "absent-x")])
def test_a_server_that_does_not_start_is_a_problem_with_its_reason(open_memory, command, said):
    with pytest.raises(Problem, match=said):
        open_memory(memory_server={"command": command}).search("grammar", 1)
