"""inhouse connect"""

import json
import socket
import subprocess
import tomllib

import pytest
import yaml

from inhouse.runtime.cli.commands.connect import connect
from tests.hardware.hosts import host
from tests.runtime.api.served import Served


def exported(text):
    return subprocess.run(["sh", "-ec", f"{text}\nenv"], env={}, capture_output=True, text=True, check=True).stdout


READERS = dict.fromkeys(["Aider", "Claude Code", "goose", "openhands", "Open WebUI"], exported)
READERS |= {"opencode": json.loads, "Codex CLI": tomllib.loads, "continue": yaml.safe_load, "cline": str}
READERS |= {"Qwen Code": json.loads, "Pi": json.loads, "Hermes Agent": yaml.safe_load, "OpenClaw": json.loads}


@pytest.fixture
def port(inhouse, monkeypatch):
    """Give a port of our own, on which no server listens."""
    monkeypatch.setenv("INHOUSE_HOME", str(inhouse.home))
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        yield silent.getsockname()[1]


@pytest.mark.parametrize("key", ["", "open-sesame"])
@pytest.mark.parametrize("client", READERS)
def test_the_settings_parse_and_hold_the_address_but_never_the_key(client, key, port, monkeypatch, capsys):
    monkeypatch.setenv("INHOUSE_API_KEY", key)
    connect(client, None, {"model": "smollm2-1.7b", "port": port})
    printed = capsys.readouterr().out
    assert all(part in str(READERS[client](printed)) for part in (f"http://127.0.0.1:{port}", "smollm2-1.7b"))
    assert "open-sesame" not in printed
    assert "INHOUSE_API_KEY" in printed or not key


def test_a_client_is_told_of_no_more_context_than_the_model_has(port, capsys):
    connect("hermes", None, {"model": "smollm2-1.7b", "context": 65536, "port": port})
    printed = capsys.readouterr()
    assert yaml.safe_load(printed.out)["model"]["context_length"] == 8192
    assert "64,000 tokens of context, and gets 8,192" in printed.err


def test_variables_that_go_with_a_settings_file_are_kept_out_of_it(port, capsys):
    connect("pi", None, {"model": "smollm2-1.7b", "port": port})
    printed = capsys.readouterr()
    assert ("export PI_TELEMETRY=0" in printed.err, "export" in printed.out) == (True, False)


def test_without_a_server_the_context_is_the_plan_s(port, monkeypatch, capsys):
    monkeypatch.setattr("inhouse.runtime.cli.commands.connect.probe", lambda: host(128, [79]))
    connect("claude", None, {"model": "qwen3.5-9b:q4_k_m", "port": port})
    printed = capsys.readouterr()
    assert all(line in exported(printed.out) for line in ("MAX_CONTEXT_TOKENS=131072", "MAX_OUTPUT_TOKENS=32000"))
    assert all(words in " ".join(printed.err.split()) for words in ("an estimate", "--permission-mode default"))


def test_a_running_server_gives_the_model_the_context_and_codex_s_catalog(inhouse):
    served = Served(inhouse, "--context", "5120", api_key="open-sesame")
    arguments = "connect", "codex", "--url", served.url
    runs = [inhouse(*arguments, model=model, api_key="open-sesame") for model in (None, inhouse.model)]
    settings = tomllib.loads(runs[0].out)
    assert (settings["model"], settings["model_context_window"], runs[1].out) == (served.model, 5120, runs[0].out)
    catalog = settings["model_providers"]["inhouse"]["model_catalog_url"]
    assert served.http.get(catalog, headers={"X-Api-Key": "open-sesame"}).json()["models"][0]["slug"] == served.model
    without_key = inhouse(*arguments)
    assert (without_key.status, without_key.out, "Set INHOUSE_API_KEY" in without_key.err) == (3, "", True)
    served.stop()


@pytest.mark.parametrize(("arguments", "said"), [(["vim"], "open-webui"), (["aider", "--url", "http://a'b"], "https:")])
def test_wrong_usage(inhouse, arguments, said):
    run = inhouse("connect", *arguments)
    assert (run.status, run.out, said in run.err) == (2, "", True)
