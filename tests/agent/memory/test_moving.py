"""Memory follows a repository, and never reaches an unrelated folder."""

import shutil
import subprocess

import pytest

from inhouse.agent.memory.sharing import share
from inhouse.runtime.config.paths import Paths, name_for
from inhouse.runtime.config.rules import workspace_at


@pytest.fixture
def sh(tmp_path):
    def sh(script):
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True)

    sh("git init -q origin; git -C origin -c user.name=A -c user.email=a@b commit -q --allow-empty -m First")
    sh("git clone -q origin first")
    return sh


@pytest.fixture
def texts(open_memory, tmp_path):
    return lambda name: sorted(held.note.text for held in open_memory(tmp_path / name).notes())


@pytest.fixture
def remember(open_memory, tmp_path):
    def remember(name, text):
        memory = open_memory(tmp_path / name)
        memory.add(memory.draft(text, "fact", "user"))
        return memory

    return remember


@pytest.mark.parametrize(
    ("change", "with_note", "without"),
    [
        ("mv first moved", ["moved"], []),
        ("git -C first worktree add ../tree", ["tree", "first"], []),
        ("rm -rf first; git clone origin first", ["first"], []),
        ("mv first moved; git init first", ["moved"], ["first"]),
        ("mv first moved; mkdir first", ["moved"], ["first"]),
        ("rm -rf first; git init first; git clone origin second", [], ["first", "second"]),
        ("git -C first remote remove origin; cp -a first backup; rm -rf first; mv backup first", ["first"], []),
        ("cp -a first copy", ["first"], ["copy"]),
        (
            "mkdir named linked; echo gitdir: ../first/.git >named/.git; ln -s ../first/.git linked",
            [],
            ["named", "linked"],
        ),
    ],
)
def test_only_the_same_repository_has_the_note(sh, remember, texts, change, with_note, without):
    remember("first", "Zephyr")
    sh(change)
    for name in without:
        assert texts(name) == []
        remember(name, "Boreas")
    for name in with_note:
        assert texts(name) == ["Zephyr"]
    for name in without:
        assert texts(name) == ["Boreas"]


def test_notes_that_were_stored_by_path_are_gathered_and_then_follow(sh, texts, home, tmp_path):
    sh("git -C first worktree add ../tree")
    for name in ("first", "tree"):
        (folder := home / "memory/projects" / name_for(tmp_path / name)).mkdir(parents=True)
        (folder / "note.md").write_text(f"From {name}")
    assert texts("tree") == ["From first", "From tree"]
    sh("mv first moved")
    assert texts("moved") == ["From first", "From tree"]


def test_shared_notes_follow_and_stay_hidden_from_the_agent(sh, remember, texts, home, tmp_path):
    share(remember("first", "Zephyr").scopes["project"].files, tmp_path / "first/.inhouse-memory")
    sh("mv first moved; git init first; git -C moved worktree add ../tree")
    shutil.copytree(tmp_path / "moved/.inhouse-memory", tmp_path / "tree/.inhouse-memory")
    for name in ("moved", "tree"):
        assert tmp_path / name / ".inhouse-memory" in workspace_at(tmp_path / name, Paths(home, home, home)).hidden
        assert texts(name) == ["Zephyr"]
    assert (texts("first"), (tmp_path / "first/.inhouse-memory").exists()) == ([], False)
