"""inhouse connect"""

import json
import subprocess
import tomllib

import pytest
import yaml

from inhouse.runtime.cli.commands.connect import connect


def exported(text):
    return subprocess.run(["sh", "-ec", f"{text}\nenv"], env={}, capture_output=True, text=True, check=True).stdout


READERS = dict.fromkeys(["Aider", "Claude Code", "goose", "openhands", "Open WebUI"], exported)
READERS |= {"opencode": json.loads, "Codex CLI": tomllib.loads, "continue": yaml.safe_load, "cline": str}


@pytest.mark.parametrize("key", ["", "open-sesame"])
@pytest.mark.parametrize("client", READERS)
def test_the_settings_parse_and_hold_the_address_but_never_the_key(client, key, inhouse, monkeypatch, capsys):
    monkeypatch.setenv("INHOUSE_HOME", str(inhouse.home))
    monkeypatch.setenv("INHOUSE_API_KEY", key)
    connect(client, None, {"model": "smollm2-1.7b", "port": 9000})
    printed = capsys.readouterr().out
    assert all(part in str(READERS[client](printed)) for part in ("http://127.0.0.1:9000", "smollm2-1.7b"))
    assert "open-sesame" not in printed
    assert "INHOUSE_API_KEY" in printed or not key


def test_a_client_is_told_of_no_more_context_than_the_model_has(inhouse, monkeypatch, capsys):
    monkeypatch.setenv("INHOUSE_HOME", str(inhouse.home))
    connect("opencode", None, {"model": "smollm2-1.7b", "context": 65536})
    assert '"context": 8192' in capsys.readouterr().out


@pytest.mark.parametrize(("arguments", "said"), [(["vim"], "open-webui"), (["aider", "--url", "http://a'b"], "https:")])
def test_wrong_usage(inhouse, arguments, said):
    run = inhouse("connect", *arguments)
    assert (run.status, run.out, said in run.err) == (2, "", True)
