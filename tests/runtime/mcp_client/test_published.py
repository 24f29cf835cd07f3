"""The protocol's reference servers and Playwright's, as published, through the real command. Run: make test-servers"""

import os
import socket
import subprocess
import sys
import time

import pytest

from inhouse.agent.events import ToolFinished
from inhouse.runtime.mcp_client import listed, packages
from tests.scripted import COMMAND, call, wait_until

pytestmark = pytest.mark.servers
FILES, EVERYTHING = (f"@modelcontextprotocol/server-{name}@2026.8.31" for name in ("filesystem", "everything"))
SITE = """
import http.server, pathlib
class Form(http.server.BaseHTTPRequestHandler):
    def do_GET(self, page='<form method=post><input name=who aria-label=Who><button>Send</button></form>'):
        self.send_response(200), self.send_header('Content-Type', 'text/html'), self.end_headers()
        self.wfile.write(page.encode())
    def do_POST(self):
        pathlib.Path('posted').write_bytes(self.rfile.read(int(self.headers['Content-Length'])))
        self.do_GET('<h1>Thank you</h1>')
http.server.ThreadingHTTPServer(('127.0.0.1', %d), Form).serve_forever()
"""


@pytest.fixture
def add(inhouse):
    """With the user's own settings for pip and npm."""

    def add(*words):
        variables = os.environ | {"INHOUSE_HOME": str(inhouse.home)}
        command = [COMMAND, "mcp", "add", *words]
        subprocess.run(command, cwd=inhouse.project, env=variables, check=True)

    return add


def outputs(inhouse, *calls, task="Work", **settings):
    """Of the calls, once their tools are loaded, in a run that is offline."""
    load = [call("load_tools", query=name) for name in dict.fromkeys(name for name, _ in calls) if "__" in name]
    replies = [*load, *(call(name, **arguments) for name, arguments in calls), "Done."]
    run = inhouse("run", task, replies=replies, **{"offline": True} | settings)
    assert run.status == 0 and "MCP server" not in run.err, run.err
    return [result.output for result in run.of(ToolFinished)[len(load) :]], run


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_filesystem(inhouse, add):
    add("files", "--", "npx", "-y", FILES, ".")
    (inhouse.project / ".env").write_text("A=1")
    (_, read, denied, many), run = outputs(
        inhouse,
        ("files__write_file", {"path": "é.txt", "content": "words"}),
        ("files__read_text_file", {"path": "é.txt"}),
        ("files__read_text_file", {"path": ".env"}),
        ("files__read_multiple_files", {"paths": ["é.txt", ".env"]}),
    )
    assert read == "words" and denied.startswith("Denied") and many.startswith("Denied")
    assert [change.path for change in run.end.changes] == ["é.txt"]
    assert inhouse("undo").status == 0 and not (inhouse.project / "é.txt").exists()


def test_git_reads_in_the_sandbox_and_commits_outside_it(inhouse, add):
    script = "git init -q; git config user.name A; git config user.email a@b; git commit -qm First --allow-empty; :>new"
    subprocess.run(script, shell=True, cwd=inhouse.project, check=True)
    server, here = ("--", "uvx", "mcp-server-git", "--repository", "."), {"repo_path": "."}
    adding = ("git__git_add", here | {"files": ["new"]})
    add("git", *server)
    (log, status, added), _ = outputs(inhouse, ("git__git_log", here), ("git__git_status", here), adding)
    assert "First" in log and "new" in status and "Read-only" in added
    add("git", "--no-sandbox", *server)
    (inhouse.home / "permissions.toml").write_text('[[rule]]\ndecision = "allow"\ntool = "git__*"\n')
    outputs(inhouse, adding, ("git__git_commit", here | {"message": "Second"}), offline=None)
    assert subprocess.check_output(["git", "log", "--format=%s"], cwd=inhouse.project) == b"Second\nFirst\n"


@pytest.mark.parametrize("transport", ["stdio", "streamableHttp", "sse"])
def test_everything(inhouse, add, transport, request):
    add("all", "--", "npx", "-y", EVERYTHING)
    if transport != "stdio":
        package, port = packages.wanted(listed.ServerConfig(command="npx", args=(EVERYTHING, transport))), free_port()
        words, _ = packages.command(package, packages.find(package, inhouse.paths))
        server = subprocess.Popen(words, env=os.environ | {"PORT": str(port)})
        request.addfinalizer(lambda: (server.kill(), server.wait()))
        wait_until(lambda: time.sleep(0.1) or listens(port), server)
        add("all", f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}")
    (total, picture, weather, _, resources, text), run = outputs(
        inhouse,
        ("all__get-sum", {"a": 2, "b": 3}),
        ("all__get-tiny-image", {}),
        ("all__get-structured-content", {"location": "Chicago"}),
        ("all__trigger-long-running-operation", {"duration": 1, "steps": 2}),
        ("all__list_resources", {}),
        ("all__read_resource", {"uri": "demo://resource/dynamic/text/1"}),
        task="/all:args-prompt Oslo",
    )
    assert not any(result.error for result in run.of(ToolFinished))
    assert "5" in total and "[An image of" in picture and "temperature" in weather
    assert "demo://resource/static" in resources and "Resource 1" in text and "weather in Oslo" in run.prompts[0]


@pytest.mark.parametrize("where", ["a job", "the host"])
def test_a_form_is_filled_in_and_submitted_in_chromium(inhouse, add, where, request):
    port = free_port()
    (inhouse.project / "site.py").write_text(SITE % port)
    visit = ("browser__browser_navigate", {"url": f"http://localhost:{port}/"})
    add("browser")
    if where == "a job":
        wait = f"until : </dev/tcp/127.0.0.1/{port}; do sleep 0.1; done"
        first = [("bash", {"command": "python3 site.py", "background": True}), ("bash", {"command": wait})]
    else:
        site, first = subprocess.Popen([sys.executable, "-I", "site.py"], cwd=inhouse.project), []
        request.addfinalizer(lambda: (site.kill(), site.wait()))
        wait_until(lambda: listens(port), site)
        assert "ERR_CONNECTION_REFUSED" in outputs(inhouse, visit)[0][0]
        (inhouse.home / "permissions.toml").write_text(f"[sandbox]\nports = [{port}]\n")
    (*_, form, _, _, thanks), run = outputs(
        inhouse,
        *first,
        visit,
        ("browser__browser_snapshot", {}),
        ("browser__browser_type", {"target": "e3", "text": "Ann Lee"}),
        ("browser__browser_click", {"target": "e4"}),
        ("browser__browser_snapshot", {}),
    )
    assert 'textbox "Who" [ref=e3]' in form and thanks.endswith("```") and "Thank you" in thanks
    assert (inhouse.project / "posted").read_text() == "who=Ann+Lee"
    assert [change.path for change in run.end.changes] in (["posted"], [])
