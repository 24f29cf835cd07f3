"""inhouse launch, with a stand-in for each client."""

import contextlib
import json
import os
import shlex
import signal
import socket
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.clients import network
from inhouse.runtime.clients.catalog import known
from tests.runtime.api.served import Served
from tests.screens import ENTER, Screen
from tests.scripted import Inhouse

KEY = "open-sesame"
PROGRAMS = {client.name: client.launch.program for client in known().values() if client.launch}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with contextlib.closing(Inhouse(tmp_path_factory.mktemp("served"))) as inhouse:
        served = Served(inhouse, "--context", "5120", api_key=KEY)
        yield served
        served.stop()


@pytest.fixture(autouse=True)
def programs(inhouse, tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    stand_in = shlex.join([sys.executable, "-I", str(Path(__file__).with_name("stand_in.py"))])
    for program in PROGRAMS.values():
        (folder / program).write_text(f'#!/bin/sh\nexec {stand_in} "$@"\n')
        (folder / program).chmod(0o755)
    inhouse.environment["PATH"] = f"{folder}:{inhouse.environment['PATH']}"
    return folder


@pytest.fixture
def launch(inhouse, served):
    """Give a function that launches a client on the running server. It returns the run and what the client saw."""
    (inhouse.home / "settings.toml").write_text(f'api_key = "{KEY}"\nport = {urlsplit(served.url).port}\n')

    def launch(*arguments):
        run = inhouse("launch", *arguments)
        assert run.out, run.err
        return run, json.loads(run.out.splitlines()[0])

    return launch


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


@pytest.mark.parametrize("client", PROGRAMS)
def test_a_client_gets_the_running_server_and_its_key_but_not_on_the_command_line(launch, inhouse, served, client):
    run, seen = launch(client, "--", "--model", "two words")
    assert (run.status, seen["arguments"][-2:]) == (0, ["--model", "two words"])
    assert all(part in str(seen) for part in (served.url, served.model, "5120"))
    assert seen["variables"]["INHOUSE_API_KEY"] == KEY
    assert KEY not in f"{seen['arguments']}{run.err}"
    assert f"inhouse launch {client} --no-network" in run.err
    assert [name for name in seen["files"] if Path(name).exists()] == []
    assert list(inhouse.user.iterdir()) == []


def test_the_settings_are_those_that_connect_prints(launch, inhouse):
    _, seen = launch("codex")
    given = [argument for argument in seen["arguments"] if not argument.startswith("-")]
    assert tomllib.loads("\n".join(given)) == tomllib.loads(inhouse("connect", "codex").out)


def test_the_settings_of_a_launch_parse_and_leave_no_other_model(launch):
    opencode = json.loads(launch("opencode")[1]["variables"]["OPENCODE_CONFIG_CONTENT"])
    assert opencode["enabled_providers"] == ["inhouse"]
    (qwen,) = map(json.loads, launch("qwen")[1]["files"].values())
    assert qwen["compactionModel"] == ""


def test_a_vendor_s_key_and_provider_are_withheld(launch, inhouse):
    inhouse.environment |= {"ANTHROPIC_API_KEY": "vendor", "CLAUDE_CODE_USE_BEDROCK": "vendor", "EDITOR": "mine"}
    variables = launch("claude")[1]["variables"]
    assert ("vendor" in variables.values(), variables["EDITOR"]) == (False, "mine")


@pytest.mark.parametrize(
    ("client", "own", "is_added"),
    [("claude", "-p", True), ("claude", "--permission-mode=plan", False), ("qwen", "-c", True), ("qwen", "-y", False)],
)
def test_the_client_asks_for_permission_unless_the_user_chooses_a_mode(launch, client, own, is_added):
    assert ("default" in launch(client, "--", own)[1]["arguments"]) == is_added


def test_the_client_s_own_options_need_no_dashes_before_them(launch):
    assert launch("claude", "-p", "Hello", "--output-format=json")[1]["arguments"][-3:] == [
        "-p",
        "Hello",
        "--output-format=json",
    ]


@pytest.mark.parametrize(("answer", "status"), [("n", 1), ("y", 0)])
def test_at_a_terminal_a_context_that_is_too_small_is_asked_about(inhouse, served, answer, status):
    with Screen(inhouse, "launch", "claude", "--url", served.url, api_key=KEY) as screen:
        screen.wait("gets 5,120", "all the same?")
        screen.press(answer + ENTER)
        assert screen.end() == status


@pytest.mark.parametrize(("ending", "status"), [("sys.exit(130)", 130), ("os.kill(os.getpid(), 9)", 137)])
def test_the_exit_status_is_the_client_s(launch, inhouse, ending, status):
    inhouse.environment["STAND_IN"] = ending
    run, _ = launch("aider")
    assert (run.status, "Interrupted" in run.err) == (status, False)


def test_without_a_network_the_client_reaches_only_the_server(launch, inhouse, served):
    with socket.create_server(("127.0.0.1", 0)) as other:
        reach = f"import socket; print(socket.socket().connect_ex({other.getsockname()}) == 0, ask())"
        inhouse.environment["STAND_IN"] = reach
        served.script("One.", "Two.")
        assert launch("claude")[0].out.endswith("True One.\n")
        assert launch("claude", "--no-network")[0].out.endswith("False Two.\n")


@pytest.mark.parametrize("options", [(), ("--no-network",)])
def test_a_server_that_launch_starts_outlasts_ctrl_c_and_ends_with_the_client(inhouse, silent_port, options):
    inhouse.environment["STAND_IN"] = (
        "import signal; wanted = {signal.SIGINT, signal.SIGTERM}; signal.pthread_sigmask(signal.SIG_BLOCK, wanted)\n"
        "print('Ready.', flush=True); signal.sigwait({signal.SIGINT})\n"
        "print(ask(), flush=True); sys.exit(signal.sigwait({signal.SIGTERM}))"
    )
    process = inhouse.start("launch", "claude", "--port", str(silent_port), *options, replies=["Hello."], api_key=KEY)
    url = json.loads(process.stdout.readline())["variables"]["ANTHROPIC_BASE_URL"]
    assert (process.stdout.readline(), listens(url)) == (b"Ready.\n", True)
    os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
    assert process.stdout.readline() == b"Hello.\n"
    process.terminate()
    assert (inhouse.finish(process).status, listens(url)) == (signal.SIGTERM, False)


def test_a_server_on_another_machine_cannot_be_the_only_network():
    with pytest.raises(UsageProblem, match="ssh -L"), network.only_to("http://box.example:8765"):
        pass


def test_a_missing_client_is_named_with_its_install_command(inhouse, programs):
    (programs / "codex").unlink()
    inhouse.environment["PATH"] = str(programs)
    run = inhouse("launch", "codex")
    assert (run.status, "npm install -g @openai/codex" in run.err) == (3, True)


def test_an_administrator_s_settings_are_not_overridden(inhouse):
    inhouse.environment["QWEN_CODE_SYSTEM_SETTINGS_PATH"] = __file__
    run = inhouse("launch", "qwen")
    assert (run.status, run.out, "inhouse connect qwen-code" in run.err) == (3, "", True)


def test_no_server_is_started_in_place_of_one_that_refuses_or_was_named(inhouse, served, silent_port):
    refused = inhouse("launch", "aider", "--port", str(urlsplit(served.url).port), api_key="wrong")
    absent = inhouse("launch", "aider", "--url", f"http://127.0.0.1:{silent_port}")
    assert (refused.status, refused.out, "INHOUSE_API_KEY" in refused.err) == (3, "", True)
    assert (absent.status, absent.out, "inhouse serve" in absent.err) == (3, "", True)


@pytest.mark.parametrize(
    ("client", "said"), [("vim", "claude-code"), ("adier", "mean aider?"), ("goose", "inhouse connect goose")]
)
def test_a_client_that_cannot_be_launched(inhouse, client, said):
    run = inhouse("launch", client)
    assert (run.status, said in run.err) == (2, True)
