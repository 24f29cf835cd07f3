import json
import shutil
import socket

import psutil
import pytest

from inhouse.agent.events import Answered
from inhouse.agent.mcp import connection
from inhouse.models import offline
from inhouse.runtime.config import trust
from inhouse.runtime.mcp_client import listed
from tests.runtime.mcp_client.plugging import SERVER, local, plugged, write_list


def test_tools_resources_and_later_pages_are_offered_and_nothing_outlasts_the_conversation(in_process):
    before = set(psutil.Process().children(recursive=True))
    with plugged(in_process, **{"my server": local()}) as plugs:
        assert plugs("my_server__echo", text="é") == 'echo got {"text": "\\u00e9"}'
        assert plugs("my_server__list_resources").endswith("note://8  Note 8")
        assert plugs("my_server__read_resource", uri="note://8") == "This is note://8."
        assert plugs("my_server__picture").startswith("[An image cannot be shown. The image is not a PNG")
        assert [plugs("my_server__fail") for _ in range(4)] == ["Error: No such."] * 4
        assert [plugs.tools[f"my_server__{name}"].effects.is_read_only for name in ("read", "write")] == [True, False]
        plugs("my_server__grow")
        plugs.next_turn()
        assert plugs("my_server__grown") == "grown got {}" and not plugs.warnings
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_denied_action_is_denied_by_way_of_a_server(in_process, tmp_path, monkeypatch):
    (in_process.home / "permissions.toml").write_text(
        '[[rule]]\ndecision = "deny"\ntool = "t__count"\n'
        '[[rule]]\ndecision = "deny"\ntool = ["edit", "write"]\npath = "*.lock"\n'
    )
    files = [in_process.project / ".env", in_process.project / "a.lock", in_process.user / "diary"]
    for file in files:
        file.write_text("as it was")
    monkeypatch.setenv("OF_THE_HOST", "seen")
    with plugged(in_process, yes=True, t=local(env={"API_KEY": "k3y-of-the-server"})) as plugs:
        assert plugs("t__count").startswith("Error: Denied: t__count.")
        assert plugs("t__read", path=".env").startswith("Error: Denied: t__read .env.")
        assert plugs("t__write", destination="new.lock").startswith("Error: Denied: t__write new.lock.")
        # No rule can tell that this argument is a path. The sandbox holds all the same.
        hidden = plugs("t__read", what=".env")
        assert "dummies" in hidden and "as it was" not in hidden
        assert plugs("t__write", what=".env").startswith("Error: ")
        assert plugs("t__write", what="a.lock") == "Error: Read-only file system"
        assert plugs("t__read", what=str(files[2])) == "Error: No such file or directory"
        assert plugs("t__read", path="a.lock") == "as it was" and plugs("t__write", what="free") == "7 written"
        assert plugs("t__variable", name="OF_THE_HOST") == "is None"
        assert plugs("t__variable", name="API_KEY").startswith("is [secret:")
    assert {file.read_text() for file in files} == {"as it was"} and not (in_process.project / "new.lock").exists()


def test_a_server_has_only_its_own_grants_and_with_them_is_asked_about(in_process):
    asked = []

    async def ask(question):
        asked.append((question.kind, question.call.name))
        return Answered("yes")

    (in_process.home / "permissions.toml").write_text('[[rule]]\ndecision = "allow"\ntool = "ruled__*"\n')
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        grants = {"shut": {}, "net": {"network": True}, "ruled": {"ports": [port]}, "host": False}
        with plugged(in_process, ask, yes=True, **{n: local(sandbox=g) for n, g in grants.items()}) as plugs:
            assert [plugs(f"{n}__connect", port=port) for n in grants] == [
                "Error: Connection refused",
                *["connected"] * 3,
            ]
            assert plugs("net__count") == "call 2"
            assert "refused" in plugs("bash", command=f": </dev/tcp/127.0.0.1/{port}")
    assert asked == [("outside", "net__connect"), ("outside", "host__connect")]


def test_offline_no_server_gets_out(in_process):
    offline.impose(offline.Policy("a test"))
    with plugged(in_process, net=local(sandbox={"network": True}), host=local(sandbox=False), t=local()) as plugs:
        assert {name.split("__")[0] for name in plugs.tools} == {"t"}
        assert ["offline" in warning for warning in plugs.warnings] == [True, True]


def test_each_bad_server_is_named_in_one_warning_and_the_rest_work(in_process):
    bad = {
        "early": (
            {"command": "sh", "args": ["-c", "echo no key >&2; exit 4"]},
            "exited with status 4. It said: no key",
        ),
        "absent": ({"command": "no-such-program"}, "no-such-program: not found"),
        "silent": ({"command": "sleep", "args": [600], "timeout": 0.2}, "did not start within 0.2 seconds"),
        "chatty": ({"command": "yes"}, "5,000 lines"),
        "loud": ({"command": "sh", "args": ["-c", "yes >&2"]}, "32 MiB"),
        "fetched": ({"command": "uvx", "args": ["--from"]}, "left out"),
        "unset": (local(env={"A": "${NOT_SET}"}), "the variable NOT_SET is not set"),
        "wrong": ({"command": "x", "args": "y"}, "args: Input should be a valid tuple"),
        "neither": ([], "valid dictionary"),
        "junk": (local("junk"), "ignored: 'Listening \\x1b[31m'"),
        "odd": (local("odd"), "odd0, odd1, odd2, far; and tools with no name"),
        "endless": (local("endless"), "200 pages"),
    }
    with plugged(in_process, off=local(disabled=True), **{name: entry for name, (entry, _) in bad.items()}) as plugs:
        assert {name.split("__")[0] for name in plugs.tools} == {"junk", "odd", "endless"}
        assert plugs("junk__count") == "call 1" and plugs("odd__odd1", a=1) == 'odd1 got {"a": 1}'
        (long,) = (name for name in plugs.tools if "sorts" in name)
        assert len(long) == 64 and plugs(long).startswith("a name/with.all sorts")
        plugs.next_turn()
        warnings = {warning.split()[3]: warning for warning in plugs.warnings}
        assert len(plugs.warnings) == len(bad)
        assert {name: warnings[name] for name, (_, said) in bad.items() if said not in warnings[name]} == {}


def test_the_watchdog_restarts_a_dead_server_and_sets_a_failing_one_aside(in_process, monkeypatch):
    with plugged(in_process, t=local()) as plugs:
        assert plugs("t__die") == "Error: The server t exited with status 1. It said: out of luck"
        assert plugs("t__count") == "call 1"
        assert "more than 32 MiB" in plugs("t__flood", width=2**20, end="")
        assert "5,000 lines" in plugs("t__flood", width=5, end="\n")
        plugs.servers._made[0]._connection._call_seconds = 0.1  # The start keeps its own deadline.
        assert plugs("t__hang").endswith("gave no answer within 0.1 seconds, so the request was cancelled.")
        monkeypatch.setattr(connection, "SIGN_OF_LIFE_SECONDS", 0.1)
        assert plugs("t__count") == "Error: The server t gave no answer within 0.1 seconds."
        assert plugs("t__count").startswith("Error: The server t is set aside, having failed 3 times")
        assert len(plugs.warnings) == 1


def test_a_projects_servers_start_only_while_it_is_trusted(in_process):
    def names():
        with plugged(in_process) as plugs:
            return {name.split("__")[0] for name in plugs.tools}, plugs.warnings

    shutil.copy(SERVER, in_process.project)
    file, entry = in_process.project / ".mcp.json", local(args=["-IS", "${workspaceFolder}/${WHICH:-server}.py"])
    file.write_bytes(json.dumps({"mcpServers": {"own": entry}}, indent=1).replace("\n", "\r\n").encode("utf-8-sig"))
    found, (warning,) = names()
    assert not found and warning.endswith("inhouse trust")
    trust.trust(in_process.paths, in_process.project.resolve())
    assert names() == ({"own"}, [])
    write_list(file, other=local())
    assert not names()[0]


@pytest.mark.parametrize("text", ["{", "[]", '{"mcpServers": []}', '{"format": 2}', "[" * 10**5])
def test_a_broken_list_is_one_warning(in_process, text):
    (in_process.home / "mcp.json").write_text(text)
    with plugged(in_process) as plugs:
        assert len(plugs.warnings) == 1 and "mcp.json cannot be used" in plugs.warnings[0]


@pytest.mark.parametrize(
    "switch",
    [
        {"enabled": False},
        {"Enabled ": "false"},
        {"isActive": False},
        {"disabled": "true"},
        {"disable": 1, "enabled": True},
    ],
)
def test_each_way_to_switch_a_server_off_holds(switch):
    assert listed.ServerEntry("t", {"command": "x"} | switch).is_disabled
    assert not listed.ServerEntry("t", {"command": "x", "enabled": True, "disabled": "false"}).is_disabled


@pytest.mark.parametrize("switch", [{"enabled": "later"}, {"disabeld": True}, {"disabledTools": ["a\u200b"]}])
def test_a_switch_that_cannot_be_understood_is_a_fault(tmp_path, switch):
    with pytest.raises(ValueError, match=r"true or false|typo|invisible"):
        listed.ServerEntry("t", {"command": "x"} | switch).expanded(tmp_path)


def test_tools_that_an_entry_switches_off_are_not_offered(in_process):
    entry = local(includeTools=["count", "die"], disabled_tools=["Die ", "dei"])
    with plugged(in_process, t=entry) as plugs:
        assert "t__count" in plugs.tools and "t__die" not in plugs.tools
        assert {name for name in plugs.tools if "resource" not in name} == {"t__count"}
        assert plugs.warnings == ["The MCP server t has no tool dei, which its entry switches off."]


def test_a_list_of_names_switches_servers_off_and_so_does_a_later_file_that_cannot_be_read(in_process):
    paths, project, warnings = in_process.paths, in_process.project.resolve(), []
    servers = {name: {"command": "x"} for name in "abc"}
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": servers, "mcp": {"excluded": ["a"]}}))
    (project / ".claude").mkdir()
    (project / ".claude/settings.local.json").write_text('{"disabledMcpjsonServers": ["b"]}')
    trust.trust(paths, project)
    assert [entry.is_disabled for entry in listed.everything(paths, project, print).values()] == [True, True, False]
    (paths.config / "mcp.json").symlink_to("unmounted")
    assert listed.everything(paths, project, warnings.append) == {}
    assert "cannot be read" in warnings[0] and "might switch off a, b, c" in warnings[1]
