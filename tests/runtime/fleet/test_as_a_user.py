"""The real command as an ordinary user, with root's /etc/inhouse in a mount namespace of its own."""

import json
import os
import pwd
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from inhouse.hardware import bubblewrap
from tests import scripted
from tests.runtime.bundle import tiny
from tests.scripted import call

pytestmark = [
    pytest.mark.skipif(os.getuid() != 0 or sys.platform != "linux", reason="Only root on Linux can be another user."),
    pytest.mark.settings(daemon=False, memory=False),
    pytest.mark.own_daemon,
]


def namespace(etc, *needed):
    """Return the start of a command whose /etc is the folder `etc`, with the machine's files in it, read-only."""
    words = [bubblewrap.program(), "--dev-bind", "/", "/", "--die-with-parent"]
    places = [Path(place).resolve() for place in (*needed, sys.base_prefix, sys.prefix, Path(__file__).parents[3])]
    closed = {next((up for up in place.parents[::-1] if not up.stat().st_mode & 1), None) for place in places}
    for folder in filter(None, closed):
        words += ["--tmpfs", folder]
    for place in places:
        words += ["--dir", place, "--bind", place, place]
    words += ["--bind", etc, "/etc"]
    for name in ("passwd", "group", "ld.so.cache", "alternatives", "os-release", "ssl"):
        words += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    return list(map(str, words))


@pytest.fixture
def policy(inhouse, tmp_path, syslog, monkeypatch):
    """Return the folder that `inhouse`, from now on run by the user nobody, sees as /etc/inhouse."""
    user = pwd.getpwnam("nobody")
    (folder := tmp_path / "etc/inhouse").mkdir(parents=True)
    (folder / "skills/release").mkdir(parents=True)
    (folder / "skills/release/SKILL.md").write_text("---\ndescription: Releases.\n---\nRun ship.sh.")
    (folder / "skills/release/ship.sh").write_text("echo shipped")
    (folder / "AGENTS.md").write_text("Never push on Friday.")
    (folder / "settings.toml").write_text(
        f'approved_models = ["{inhouse.model}"]\ntrail = "{syslog.address}"\nmax_steps = 9\napi_key = "hush"'
    )
    as_user = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups", str(scripted.COMMAND)]
    (command := tmp_path / "as-a-user").write_text(
        f'#!/bin/sh\nexec {shlex.join([*namespace(folder.parent, tmp_path), *as_user])} "$@"\n'
    )
    command.chmod(0o755)
    tmp_path.chmod(0o755)
    inhouse.script()
    for own in (inhouse.project, inhouse.home, inhouse.engine, inhouse.user):
        subprocess.run(["chown", "-R", f"{user.pw_uid}:{user.pw_gid}", own], check=True)
    monkeypatch.setattr(scripted, "COMMAND", command)
    inhouse.environment["USER"] = "someone-else"  # With other variables, the command is started and not forked.
    return folder


def test_a_run_is_under_the_policy_whatever_the_user_sets(inhouse, policy, syslog):
    replies = [
        call("bash", command="sh /etc/inhouse/skills/release/ship.sh"),
        call("bash", command="rm /etc/inhouse/settings.toml", outside=True),
        "Done.",
    ]
    run = inhouse("run", "Go", replies=replies, trail="/dev/null", extensions="none", max_steps=99)
    assert run.status == 0, run.err
    assert "Never push on Friday." in run.prompts[0] and "shipped" in run.prompts[1]
    assert run.events[0].settings["max_steps"] == 9
    records = [(each["user"], each["event"]) for each in syslog.records()]
    assert records == [("nobody", event) for event in ("started", "ran", "requested", "declined", "denied", "finished")]


@pytest.mark.parametrize("command", [["run", "Go"], ["serve", "--port", "0"]])
def test_another_model_is_refused(inhouse, policy, command):
    other = shutil.copy(inhouse.model, inhouse.engine / "other.gguf")
    run = inhouse(*command, "--model", other, approved_models=other)
    assert run.status == 2 and "is not approved" in run.err and "/etc/inhouse/settings.toml approves" in run.err


@pytest.mark.parametrize("name", ["", "AGENTS.md", "skills/release"])
def test_what_the_user_cannot_read_stops_the_run(inhouse, policy, name):
    (policy / name).chmod(0o700)
    run = inhouse("run", "Go", replies=["Done."])
    assert (run.status, run.requests) == (2, []) and f"/etc/inhouse/{name}" in run.err and "cannot be read" in run.err


def test_doctor_reports_what_is_in_force(inhouse, policy, syslog):
    (policy / "setings.toml").touch()
    (policy / "AGENTS.md").chmod(0o666)
    report = json.loads(inhouse("doctor", "--json").out)
    found = report["policy"]
    assert found.pop("others than root can change") == ["/etc/inhouse/AGENTS.md"]
    assert {"max_steps <= 9", 'api_key = "hidden"'} < set(found.pop("settings"))
    assert found == {"instructions": ["AGENTS.md"], "skills": ["release"], "not read": ["setings.toml"]}
    assert report["trail"]["ok"] and [each["event"] for each in syslog.records()] == ["tested"]


def test_root_installs_a_bundles_policy_for_all_to_read(tmp_path):
    bundle = tiny.bundle(tmp_path / "bundle", {"policy/skills/a/SKILL.md": b"A."})
    (etc := tmp_path / "etc").mkdir()
    install = [*namespace(etc, tmp_path), "sh", bundle, "--prefix", tmp_path / "prefix"]
    assert "policy is now in force" in subprocess.check_output(install, text=True, umask=0o077)
    modes = [path.stat().st_mode & 0o777 for path in (etc / "inhouse", *sorted((etc / "inhouse").rglob("*")))]
    assert modes == [0o755, 0o755, 0o755, 0o644]
