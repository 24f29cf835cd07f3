import asyncio
import contextlib
import uuid

import psutil
import pytest

from inhouse.agent.sandbox import Result, Sandbox
from inhouse.agent.workspace.files import Workspace
from tests.scripted import PATIENCE, wait_until
from tests.trees import commit_all, git


@pytest.fixture
def shell(root, environment):
    def shell(command, folder=root, seconds=PATIENCE):
        sandbox = Sandbox(Workspace(folder, (folder / "state",)), environment)
        return asyncio.run(sandbox.run(["bash", "-c", command], seconds, characters=1000))

    return shell


@pytest.fixture
def marked():
    """A word to put in a command, and a function that finds the processes which carry it."""
    mark = uuid.uuid4().hex

    def find():
        return [found for found in psutil.process_iter(["cmdline"]) if mark in str(found.info["cmdline"])]

    yield mark, find
    for process in find():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def test_only_writes_to_the_workspace_outlast_the_sandbox(shell, root):
    assert shell("echo a > kept && touch ~/lost /tmp/scratch") == Result(0, "")
    assert (root / "kept").read_text() == "a\n"
    assert list(root.parent.iterdir()) == [root]
    assert shell("test -e /tmp/scratch || test -w /usr || test -w /etc || test -w /").status == 1


@pytest.mark.parametrize("folder", [".git", "sub/.git"])
def test_git_s_folder_is_read_only(shell, root, folder):
    (root / folder).mkdir(parents=True)
    (root / folder / "HEAD").write_text("kept")
    result = shell(f"cat {folder}/HEAD; echo new > {folder}/HEAD; touch {folder}/hook; mv {folder} moved")
    assert result.output.startswith("kept")
    assert [(file.name, file.read_text()) for file in (root / folder).iterdir()] == [("HEAD", "kept")]


@pytest.mark.parametrize("place", ["sub", "../worktree"])
def test_git_sees_the_repository_from_a_subfolder_or_worktree(shell, root, place):
    (root / "a").touch()
    commit_all(root)
    git(root, "worktree", "add", "../worktree")
    (root / "sub").mkdir()
    folder = (root / place).resolve()
    assert shell("git log --format=%s", folder) == Result(0, git(root, "log", "--format=%s"))
    assert shell("git branch other", folder).status
    assert not (root / "sub/.git").exists()


@pytest.mark.parametrize("on_path", ["", ".local/bin"])
def test_home_and_inhouse_s_own_files_are_hidden(shell, root, environment, on_path):
    home = root.parent
    for file in (home / ".ssh/key", home / ".local/share/token", root / "state/log", home / ".local/bin/tool"):
        file.parent.mkdir(parents=True)
        file.write_text("a tool" if file.name == "tool" else "hush")
    (root / "link").symlink_to(home / ".ssh/key")
    environment["PATH"] += f":{home / on_path}"
    output = shell("cat ~/.ssh/key ~/.local/share/token state/log link ~/.local/bin/tool").output
    assert "hush" not in output
    assert ("a tool" in output) == bool(on_path)


def test_secrets_in_the_environment_are_hidden(shell, environment, monkeypatch):
    monkeypatch.setenv("OF_THE_PARENT", "hush")
    environment |= {"AWS_SECRET_ACCESS_KEY": "hush", "DATABASE_URL": "hush", "TZ": "UTC"}
    output = shell("cat /proc/*/environ | grep -az -e hush -e ^TZ=").output
    assert "TZ=UTC" in output
    assert "hush" not in output


@pytest.mark.parametrize("home", ["/", "/nonexistent"])
def test_a_user_without_a_home_has_a_sandbox(shell, environment, home):
    environment["HOME"] = home
    assert shell("echo works") == Result(0, "works\n")


def test_a_background_child_ends_with_its_command(shell, marked):
    mark, find = marked
    result = shell(
        f"setsid sh -c 'touch begun; while :; do echo {mark}; sleep 0.1; done' & until [ -e begun ]; do :; done"
    )
    assert result.status == 0
    wait_until(lambda: not find())


def test_a_timeout_at_any_moment_ends_everything(root, environment, marked):
    mark, find = marked
    sandbox = Sandbox(Workspace(root), environment)
    command = ["bash", "-c", f"trap '' TERM; sleep 60; touch survived {mark}"]
    for milliseconds in (*range(20), 200):
        assert asyncio.run(sandbox.run(command, milliseconds / 1000, 1000)).status is None
        assert not (root / "survived").exists()
    wait_until(lambda: not find())


def test_cancelling_at_any_moment_ends_everything(root, environment, marked):
    mark, find = marked
    sandbox = Sandbox(Workspace(root), environment)

    async def cancelled_after(turns):
        task = asyncio.create_task(sandbox.run(["bash", "-c", f"sleep 60; touch survived {mark}"], 600, 1000))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=PATIENCE)
        return task.cancelled() and not (root / "survived").exists()

    assert all(asyncio.run(cancelled_after(turns)) for turns in [1, 2, 3, 4, 5, 6, 10, 100] * 3)
    wait_until(lambda: not find())


def test_a_flood_of_output_is_cut_to_its_ends_with_an_exact_count(shell):
    output = shell("printf start; head -c 20000000 /dev/zero | tr '\\0' x; printf end").output
    head, mark, tail = output.split("\n")
    assert len(output) <= 1000
    assert (head[:5], tail[-3:]) == ("start", "end")
    assert f"{20_000_008 - len(head + tail):,}" in mark
