"""inhouse's state stays out of view, even in a folder that commands may read."""

import asyncio
import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from inhouse.agent.sandbox import Sandbox, view
from inhouse.agent.sandbox.tiers import bubblewrap, landlock
from inhouse.agent.tools.search import source_files
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_here
from tests.scripted import PATIENCE

pytestmark = pytest.mark.parametrize("tier", ["bubblewrap", "landlock"], indirect=True)


@pytest.fixture
def opt(monkeypatch):
    """Stands in for /opt. Not in /tmp, which is emptied anyway."""
    with tempfile.TemporaryDirectory(dir=Path.home()) as name:
        for module in (view, bubblewrap, landlock):
            monkeypatch.setattr(module, "SYSTEM", (*module.SYSTEM, name))
        yield Path(name)


def plant(*files):
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(file.name + "\n")


def sandbox(home, folder, environment, rules):
    (home / "permissions.toml").write_text(rules)
    return contextlib.closing(Sandbox(workspace_here(Paths(home, home, home / "cache"), folder), environment))


def read(box, *files):
    line = 'cat "$@" 2>/dev/null'
    return asyncio.run(box.run(["sh", "-c", line, "sh", *map(str, files)], PATIENCE, 4000)).output.split()


def test_under_a_system_folder_only_the_installation_and_the_worktree_show(opt, tier, monkeypatch):
    home, user = opt / "inhouse", opt / "user"
    release, worktree = home / "lib/releases/1", home / "worktrees/one"
    secret = [
        home / "settings.toml",
        home / "sessions/log",
        home / "cache/index",
        user / "diary",
        worktree.with_name("2"),
    ]
    shown = [opt / "other/public", release / "bundle.json", worktree / "code"]
    plant(*secret, *shown)
    (home / "settings.toml").write_text("# The sandbox reads its mirrors from here.\n")
    (release / "bin").mkdir()
    shutil.copy(shutil.which("rg"), release / "bin")
    (home / "lib/current").symlink_to("releases/1")
    monkeypatch.setattr("inhouse.models.shipped.RELEASE", release)
    variables = {"HOME": str(user), "PATH": f"{home}/lib/current/bin:{os.defpath}"}
    with sandbox(home, worktree, variables, f'[sandbox]\ntier = "{tier}"') as box:
        assert read(box, *secret, *shown) == [file.name for file in shown]
        assert asyncio.run(box.run(["sh", "-c", "command -v rg"], PATIENCE, 400)).output.startswith(str(home))
        assert "code" in asyncio.run(source_files(box))


@pytest.mark.parametrize(("granted", "found"), [("disk", ["public"]), ("disk/inhouse", ["log"])])
def test_a_wider_grant_does_not_show_it(tmp_path, root, environment, tier, granted, found):
    plant(*(files := [tmp_path / "disk/public", tmp_path / "disk/inhouse/sessions/log"]))
    rules = f'[sandbox]\ntier = "{tier}"\nread = ["{tmp_path / granted}"]'
    with sandbox(tmp_path / "disk/inhouse", root, environment, rules) as box:
        assert read(box, *files) == found
