"""inhouse mcp add, list and remove. The package is a wheel that the test makes."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from inhouse.hardware.errors import Problem
from inhouse.models import offline
from inhouse.runtime.cli.arguments import app
from inhouse.runtime.config import trust
from inhouse.runtime.config.paths import locate
from inhouse.runtime.mcp_client import listed, packages
from tests.runtime.mcp_client.plugging import SERVER, local, plugged, write_list

LOCAL = ["--", local()["command"], *local()["args"]]


@pytest.fixture
def command(in_process, monkeypatch):
    monkeypatch.chdir(in_process.project)
    return lambda *words: CliRunner().invoke(app, ["mcp", *map(str, words)], catch_exceptions=False).output


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("npx -y @a/b@1.2 . -y", (("@a/b@1.2",), "", (".", "-y"))),
        ("/usr/bin/npx --package=a -p b c d", (("b", "a"), "c", ("d",))),
        ("uvx a@1.2 --from x", (("a==1.2",), "", ("--from", "x"))),
        ("uvx --with b --from a[x]@latest c", (("a[x]", "b"), "c", ())),
        *((line, None) for line in ["npx", "npx --odd a", "npx ./here", "uvx --with", "npx -p -g a", "node a"]),
    ],
)
def test_what_a_runner_would_fetch(line, wanted):
    program, *words = line.split()
    package = packages.wanted(listed.ServerConfig(command=program, args=words))
    assert (package and (package.specs, package.program, package.arguments)) == wanted


def test_a_list_as_other_programs_take_it(tmp_path):
    entry = '{"command": "npx -y a \'b c\'", "args": null, "env": {"ON": true, "AT": "a://b,}",},}'
    (file := tmp_path / "mcp.json").write_text(f'{{ // Mine\r\n"servers": {{"t": {entry}, /* "u" */ }}}}', "utf-8-sig")
    server = listed.ServerEntry("t", listed.servers_in(listed.read(file, foreign=True))["t"]).expanded(tmp_path)
    assert (server.command, server.args, server.env) == ("npx", ("-y", "a", "b c"), {"ON": "true", "AT": "a://b,}"})


def test_a_package_is_installed_once_and_then_starts_offline_from_anywhere(in_process, command, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", Path(SERVER).read_text() + "sys.exit()")
        about = {
            "METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1",
            "WHEEL": "Wheel-Version: 1.0",
            "RECORD": "",
        }
        for name, text in (about | {"entry_points.txt": "[console_scripts]\nserve = tiny:main"}).items():
            wheel.writestr(f"tiny-1.dist-info/{name}", text)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    write_list(in_process.home / "mcp.json", t={"command": "uvx", "args": ["tiny"]})
    assert "not installed" in command("list")
    with plugged(in_process) as plugs:
        assert plugs.warnings[0].endswith("inhouse mcp add t")
    assert "t works, in the sandbox: 14 tools and 1 prompt." in command("add", "t")
    (release := tmp_path / "a release").mkdir()
    (release / "bundle.json").touch()
    shutil.move(in_process.home / "mcp", release)
    shutil.move(in_process.home / "mcp.json", release / "mcp")
    monkeypatch.setattr("inhouse.models.shipped.RELEASE", release)
    offline.impose(offline.Policy("a test"))
    for has_started in (True, False):  # Once its offer is known, it starts only when it is used.
        with plugged(in_process) as plugs:
            assert bool(plugs.servers._made[0]._connection) == has_started and plugs("t__count") == "call 1"
    with pytest.raises(offline.Refused):
        command("add", "other", "--", "uvx", "other")


def test_add_list_and_remove_leave_the_rest_of_the_file_alone(in_process, command):
    file, rest = in_process.home / "mcp.json", {"theme": "é", "mcpServers": {"old": {"disabled": True}}}
    file.write_text(json.dumps(rest))
    command("add", "t", "--env", "A=b=c", "--port", 1, "--read", ".", *LOCAL)
    entry = json.loads(file.read_text())["mcpServers"]["t"]
    assert (entry["env"], entry["sandbox"]) == ({"A": "b=c"}, {"read": [str(Path.cwd())], "ports": [1]})
    old, new = json.loads(command("list", "--tools", "--json"))["servers"]
    assert (old["state"], "t__echo" in new["tools"], new["prompts"]) == ("disabled", True, ["/t:greet who [how]"])
    command("remove", "t")
    assert json.loads(file.read_text()) == rest


def test_a_projects_server_is_trusted_only_if_nothing_unread_comes_with_it(in_process, command, tmp_path):
    write_list(tmp_path / "theirs.json", **{"my t": local()})
    command("add", "--project", "--from", tmp_path / "theirs.json")
    assert "my_t: in the sandbox" in command("list")
    write_list(in_process.project / ".mcp.json", pulled=local())
    command("add", "--project", "u", *LOCAL)
    assert command("list").count("not trusted") == 3
    with pytest.raises(Problem, match="not trusted"):
        command("add", "pulled")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("add", "Name either"),
        ("add t", "needs a command"),
        ("add a.b -- true", "Call it a_b"),
        ("add t --env A -- true", "NAME=VALUE"),
        ("add t --network http://127.0.0.1:1", "takes no arguments"),
        ("add t -- false", "exited with status 1"),
        ("remove t", "no server called t"),
    ],
)
def test_a_mistake_is_explained_and_lists_nothing(in_process, command, words, said):
    with pytest.raises(Problem, match=said):
        command(*words.split())
    assert not (in_process.home / "mcp.json").exists()


def test_adding_a_server_trusts_no_hook_that_came_with_the_project(in_process, command):
    (project := in_process.project).joinpath(".claude").mkdir()
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}
    (project / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    command("add", "--project", "u", *LOCAL)
    assert trust.is_trusted(locate(), project) and not trust.covers_hooks(locate(), project)
    trust.trust(locate(), project)
    command("remove", "u")
    assert trust.covers_hooks(locate(), project)
