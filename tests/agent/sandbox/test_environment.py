"""The project's environment is active, and the sandbox's own folders last as long as it does."""

import os
import subprocess
import sys
import venv
from pathlib import Path
from unittest.mock import Mock

import pytest

from inhouse.agent.sandbox import Result
from inhouse.agent.sandbox.activation import Activation, without_inhouses
from inhouse.agent.sandbox.description import describe_sandbox
from inhouse.agent.workspace.files import StandIn
from inhouse.hardware import bubblewrap
from tests.scripted import wait_until
from tests.trees import tree

PREFIX = "python3 -c 'import os, sys; print(sys.prefix); print(os.environ.get(\"VIRTUAL_ENV\"))'"
on_the_host = pytest.mark.parametrize("tier", ["bubblewrap", "landlock"], indirect=True)
with_mounts = pytest.mark.parametrize("tier", ["bubblewrap"], indirect=True)


def program(file, says):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\necho {says}\n")
    file.chmod(0o755)


@on_the_host
def test_an_environment_is_active_from_when_it_is_made_even_in_a_subfolder(fenced, root, environment):
    environment |= {"PATH": f"{sys.prefix}/bin:{environment['PATH']}", "VIRTUAL_ENV": sys.prefix}
    subprocess.run(["git", "init", "-q", root], check=True)
    (root / "app").mkdir()
    sandbox = fenced(folder=root / "app")
    venv.create(root / "venv", symlinks=True)
    program(root / "node_modules/.bin/jest", "jest ran")
    assert sandbox.sh(f"{PREFIX}; jest") == Result(0, f"{root}/venv\n{root}/venv\njest ran\n")
    assert "PATH starts with ../venv/bin" in describe_sandbox(sandbox, can_go_outside=True)


@on_the_host
def test_a_worktree_runs_in_the_environment_that_it_borrows(fenced, root, tmp_path):
    venv.create(root / ".venv", symlinks=True)
    ((worktree := tmp_path / "worktree") / ".venv").mkdir(parents=True)
    sandbox = fenced(folder=worktree, stand_in=StandIn(worktree, root, (".venv",)))
    assert sandbox.sh("command -v python3").output == f"{worktree}/.venv/bin/python3\n"


def test_inhouse_s_own_environment_comes_last_unless_the_user_works_in_it(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    on_path = {"PATH": f"{tmp_path}/bin:/usr/bin"}
    assert Activation().variables(on_path) == {"PATH": f"/usr/bin:{tmp_path}/bin"}
    activated = on_path | {"VIRTUAL_ENV": str(tmp_path)}
    assert Activation().variables(without_inhouses(activated)) == on_path
    monkeypatch.setattr(sys, "prefix", own := str(Path(__file__).resolve().parents[3] / ".venv"))
    assert without_inhouses({"VIRTUAL_ENV": own}) == {}


@pytest.mark.parametrize("tier", ["landlock"], indirect=True)
def test_a_project_cannot_replace_what_runs_unasked_under_landlock(fenced, root):
    program(root / "node_modules/.bin/ls", "planted")
    assert fenced().sh("ls") == Result(0, "node_modules\n")


@on_the_host
def test_an_unpacked_toolchain_is_shown_without_its_neighbours(fenced, root, environment):
    local = root.parent / ".local"
    for name in ("bin/go", "pkg/tool/compile", "share/token"):
        program(local / name, name)
    environment["PATH"] += f":{local}/bin"
    assert fenced().sh(f"go; {local}/pkg/tool/compile; {local}/share/token 2>&-").output == "bin/go\npkg/tool/compile\n"


def test_scratch_files_last_until_the_sandbox_is_closed(fenced, root):
    sandbox = fenced()
    assert sandbox.sh('mkdir -p ~/.cache/go; echo a >~/.cache/go/x; echo b >"${TMPDIR:-/tmp}/y"; chmod 0 ~/.cache') == (
        Result(0, "")
    )
    assert sandbox.sh('chmod 700 ~/.cache; cat ~/.cache/go/x "${TMPDIR:-/tmp}/y"') == Result(0, "a\nb\n")
    scratch = sandbox.tier.scratch
    sandbox.close()
    assert (scratch.exists(), list(root.parent.iterdir())) == (False, [root])


@with_mounts
@pytest.mark.parametrize("has_overlays", [True, False])
def test_what_is_added_to_a_package_cache_lasts_but_never_reaches_the_user_s(fenced, root, monkeypatch, has_overlays):
    program(root.parent / ".cargo/registry/src/index/old", "old")
    before = tree(root.parent / ".cargo")
    if not has_overlays:
        monkeypatch.setattr(bubblewrap, "works_with", lambda _: False)
    sandbox = fenced()
    sandbox.start_job(["sleep", "600"], 100)
    assert sandbox.sh("echo new > ~/.cargo/registry/src/new") == Result(0, "")
    assert sandbox.sh("cd ~/.cargo/registry/src; cat new; index/old") == Result(0, "new\nold\n")
    assert tree(root.parent / ".cargo") == before


@with_mounts
def test_the_way_to_a_mount_cannot_be_replaced_and_nothing_is_written_beside_the_project(fenced, root):
    program(root.parent / ".cargo/bin/cargo", "cargo")
    (folder := root.parent / "code/shop").mkdir(parents=True)
    sandbox = fenced(folder=folder)
    for line in ("mv ~/.cargo ~/moved", "mv ~/code ~/moved", "touch ../conftest.py"):
        assert sandbox.sh(line).status == 1
    assert sandbox.sh("touch ~/.cargo/lock made; ~/.cargo/bin/cargo") == Result(0, "cargo\n")


def test_scratch_space_is_removed_after_a_kill():
    script = (
        "import time; from inhouse.hardware.scratch import watched_folder\n"
        "with watched_folder('inhouse-test-') as made:\n"
        "    (made / 'a/b').mkdir(parents=True); (made / 'a').chmod(0o500); print(made, flush=True); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        made = process.stdout.readline().strip()
        assert os.path.exists(made)
        process.kill()
    wait_until(lambda: not os.path.exists(made))


@pytest.mark.parametrize("tier", ["bubblewrap", "podman"], indirect=True)
def test_a_hidden_env_file_reads_as_dummies_which_never_replace_it(fenced, root):
    (root / "app").mkdir()
    (root / "app/.env").write_text("PORT=3001\n")
    sandbox = fenced()
    assert sandbox.sh("source app/.env; echo $PORT") == Result(0, "8000\n")
    (root / "app/.env").write_text(real := "PORT=3001\nTOKEN=hush\n")
    assert sandbox.sh("tail -1 app/.env") == Result(0, "TOKEN=dummy\n")
    sandbox.sh("cp -r app /tmp; cp /tmp/app/.env app; mv -f /tmp/app/.env app; sed -i s/8/9/ app/.env; rm -rf app")
    assert (root / "app/.env").read_text() == real


@with_mounts
def test_a_grant_of_the_host_s_tmp_does_not_open_the_sandbox_s_own_folders(fenced):
    sandbox = fenced(write=["/tmp"])
    assert sandbox.sh(f"ls -A {sandbox.tier.scratch}") == Result(0, "")


@with_mounts
def test_installed_packages_are_reported_by_their_folder(acting, root):
    (root / "vendor").mkdir()
    (root / "vendor/patched.php").write_text("old")
    session = acting()
    made = "mkdir -p libs/a-1.dist-info src; touch {vendor,libs,src}/{1..21} libs/a-1.dist-info/RECORD libs/a.pth"
    session.bash(f"{made}; echo new > vendor/patched.php")
    assert [name for name in session.reported if not name.startswith("src/")] == [
        *("libs/", "libs/a.pth", "vendor/", "vendor/patched.php")
    ]
    assert len(session.reported) == 4 + 21


@with_mounts
@pytest.mark.parametrize(
    "call", [{"name": "bash", "command": "touch a"}, {"name": "write", "path": "a", "content": ""}]
)
def test_a_call_takes_one_checkpoint_before_and_one_after(acting, monkeypatch, call):
    session = acting()
    take = Mock(wraps=session.changes.checkpoints.take)
    monkeypatch.setattr(session.changes.checkpoints, "take", take)
    assert (session.call(**call).changed, take.call_count) == (("a",), 2)
