import os

import pytest

from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.settings import load, to_keep, with_kept
from tests.scripted import IDLING


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith("INHOUSE_")]:
        monkeypatch.delenv(name)
    return tmp_path / "settings.toml"


def test_flags_win_over_variables_and_those_over_the_file(file, monkeypatch):
    file.write_text("format = 1\nattempts = 1\nmax_steps = 1\nmax_calls = 1\ncontext = 2048")
    for name, value in {"ATTEMPTS": "2", "MAX_STEPS": "2", "MAX_CALLS": ""}.items():
        monkeypatch.setenv(f"INHOUSE_{name}", value)
    settings = load(file, attempts=3, context=None)
    assert (settings.attempts, settings.max_steps, settings.max_calls, settings.context) == (3, 2, 1, 2048)


def test_a_file_saved_on_windows_reaches_the_run(inhouse):
    (inhouse.home / "settings.toml").write_bytes("\ufeffattempts = 2\r\n# café\r\n".encode())
    assert inhouse("run", "Go.", "--check", "false", replies=[*IDLING, "A note.", *IDLING]).end.attempts == 2


@pytest.mark.parametrize(("value", "aids"), [("", None), ("none", set()), ("brief, steer", {"brief", "steer"})])
def test_aids_are_a_list_or_none(file, monkeypatch, value, aids):
    monkeypatch.setenv("INHOUSE_AIDS", value)
    assert load(file).aids == aids


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"attempts = ", "not valid TOML"),
        ("attempts = 2".encode("utf-16"), "UTF-8"),
        (b"atempts = 2", "Did you mean attempts"),
        (b"[zzz]", "The settings are"),
        (b"attempts = 'many'", "attempts in"),
        (b"aids = 5", "aids in"),
        (b"format = 2", "Upgrade"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(file, data, said):
    file.write_bytes(data)
    with pytest.raises(UsageProblem, match=said) as raised:
        load(file)
    assert str(file) in raised.value.cause


@pytest.mark.parametrize(
    ("name", "value"),
    [("MAX_STEPS", "-1"), ("CHECK_TIMEOUT", "nan"), ("MAX_SECONDS", "10m"), ("AIDS", "luck"), ("MEMORY", "maybe")],
)
def test_a_bad_variable_is_named(file, monkeypatch, name, value):
    monkeypatch.setenv(f"INHOUSE_{name}", value)
    with pytest.raises(UsageProblem, match=f"INHOUSE_{name} is wrong"):
        load(file)


def test_a_session_keeps_its_settings_but_no_secret_and_gets_no_other_server_s_key(file, monkeypatch):
    then = load(file, endpoint="http://ann:hush@one/v1", endpoint_key="hush", max_steps=3, aids="brief")
    kept = to_keep(then)
    assert kept == {"endpoint": "http://one/v1", "max_steps": 3, "aids": ["brief"]}
    assert with_kept(then, kept, but=()) == then
    monkeypatch.setenv("INHOUSE_MAX_CALLS", "1")
    now = with_kept(load(file, endpoint="http://two/v1", endpoint_key="other", context=2048), kept, but={"context"})
    assert (now.endpoint, now.endpoint_key.get_secret_value()) == ("http://one/v1", "")
    assert (now.max_steps, now.max_calls, now.context) == (3, 1500, 2048)


def test_a_session_keeps_nothing_of_a_memory_server_and_resumes_with_today_s(file):
    then = load(file, memory_server={"command": ["serve", "--token=hush"], "environment": {"KEY": "hush"}})
    assert to_keep(then) == {}
    assert with_kept(then, {}, but=()).memory_server == then.memory_server
