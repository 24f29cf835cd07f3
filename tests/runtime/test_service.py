import os
import plistlib
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from inhouse.hardware.errors import Problem
from inhouse.models import shipped
from inhouse.runtime.cli.arguments import app
from tests.scripted import COMMAND

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed.")
ODD = """a "b" 100%h $HOME \\ é"""


def install(*arguments):
    return CliRunner().invoke(app, ["service", "install", *map(str, arguments)], catch_exceptions=False).stdout


def verified(file, *options):
    """What systemd makes of the unit. It only warns of a line that it cannot read."""
    variables = os.environ | {"XDG_RUNTIME_DIR": str(file.parent), "SYSTEMD_LOG_LEVEL": "info"}
    command = ["systemd-analyze", *options, "verify", "--man=no", file]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0 and file.name not in done.stderr, done.stderr
    return subprocess.run(
        command, env=variables | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True
    ).stdout


@needs_systemd
def test_systemd_accepts_a_users_unit_and_reads_odd_paths_as_they_are(in_process, monkeypatch):
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("INHOUSE_API_KEY", "hush")
    (folder := in_process.project / ODD).mkdir()
    monkeypatch.setenv("INHOUSE_HOME", str(folder))
    install("--port", 9000, "--folder", folder)
    file = in_process.user / ".config/systemd/user/inhouse.service"
    read = verified(file, "--user")
    assert f"Environment: INHOUSE_HOME={folder}\n" in read and f"WorkingDirectory: {folder}" in read
    assert "serve --port=9000" in read and "--folder=" in read and "hush" not in file.read_text()


@needs_systemd
@pytest.mark.parametrize(("host", "is_fenced"), [("127.0.0.1", True), ("0.0.0.0", False)])
def test_systemd_accepts_the_systems_unit(in_process, host, is_fenced):
    (folder := in_process.project / ODD).mkdir()
    file = in_process.home / "inhouse.service"
    file.write_text(install("--print", "--account", "daemon", "--host", host, "--folder", folder))
    read = verified(file)
    assert "ProtectSystem: strict" in read and "User: daemon" in read and f"ReadWritePaths: {folder}" in read
    assert ("IPAddressDeny=any" in file.read_text()) == is_fenced


def test_on_macos_it_is_a_launchd_agent(in_process, monkeypatch):
    monkeypatch.setattr(
        "inhouse.runtime.cli.commands.service.sys", SimpleNamespace(platform="darwin", executable="/py")
    )
    monkeypatch.chdir(in_process.engine)
    for _ in "first", "again":
        install("--model", in_process.model.name)
    agent = plistlib.loads((in_process.user / "Library/LaunchAgents/inhouse.serve.plist").read_bytes())
    assert agent["ProgramArguments"][-2:] == ["serve", f"--model={in_process.model}"]
    assert agent["EnvironmentVariables"]["INHOUSE_OFFLINE"] == "true"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--account", "no-such-account"], "no account named"),
        (["--account", "root"], "not run as root"),
        (["--folder", "/no/such/folder"], "is not a folder"),
        (["--port", "70000"], "--port is wrong"),
        (["--model", "x\nExecStartPre=/bin/false"], "cannot hold"),
        ([], "inhouse did not write it"),
    ],
)
def test_what_is_wrong_is_refused_and_nothing_is_replaced(in_process, monkeypatch, arguments, cause):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(in_process.user))
    (file := in_process.user / "systemd/user/inhouse.service").parent.mkdir(parents=True)
    file.write_text("mine")
    with pytest.raises(Problem, match=cause):
        install(*arguments)
    assert file.read_text() == "mine"


@needs_systemd
def test_systemd_accepts_the_scheduled_run_in_the_docs(tmp_path):
    page = (Path(__file__).parents[2] / "docs/operating.md").read_text()
    files = dict(re.findall(r"(?s)```ini\n# \S+/(nightly\.\w+)\n(.*?)```", page))
    assert files.keys() == {"nightly.service", "nightly.timer"}
    for name, text in files.items():
        (tmp_path / name).write_text(text.replace("%h/.local/bin/inhouse", str(COMMAND)))
    for name in files:
        verified(tmp_path / name, "--user")


def test_it_starts_this_copy_by_a_name_that_outlasts_an_update(in_process, tmp_path, monkeypatch):
    (other := tmp_path / "other/inhouse").parent.mkdir()
    other.touch(0o755)
    monkeypatch.setenv("PATH", str(other.parent))
    assert str(other) not in install("--print")
    (release := tmp_path / "lib/inhouse/releases/one").mkdir(parents=True)
    (release / shipped.MARK).touch()
    monkeypatch.setattr(shipped, "RELEASE", release)
    assert f"{tmp_path}/lib/inhouse/current/env/bin/inhouse" in install("--print")


def test_a_model_that_is_unknown_or_not_here_is_named_at_once(in_process):
    with pytest.raises(Problem, match="no model named 'nonsense'"):
        install("--model", "nonsense")
    result = CliRunner().invoke(app, ["service", "install", "--print", "--model", "qwen3.5-9b"])
    assert "inhouse pull qwen3.5-9b" in result.stderr and "--model=qwen3.5-9b" in result.stdout
