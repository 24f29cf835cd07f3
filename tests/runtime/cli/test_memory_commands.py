"""inhouse memory, search and map. They run in this process, and without an embedder."""

import json

import pytest
from typer.testing import CliRunner

from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.cli.arguments import app


@pytest.fixture
def command(inhouse, monkeypatch):
    monkeypatch.chdir(inhouse.project)
    monkeypatch.setenv("INHOUSE_HOME", str(inhouse.home))
    return lambda *words, **options: CliRunner().invoke(app, words, catch_exceptions=False, **options)


def records(result):
    return list(map(json.loads, result.stdout.splitlines()))


def test_a_memory_from_add_to_forget(command, inhouse):
    (inhouse.project / "a b.toml").write_text("1")
    name = command("memory", "add", "`a b.toml` holds the \x1b[31mport").stdout.strip()
    command("memory", "add", "Be brief", "--kind", "preference", "--agent", "ops")
    (inhouse.project / "a b.toml").write_text("2")
    shown = command("memory", "list").stdout
    assert ("STALE: a b.toml" in shown, "\x1b" in shown, "brief" in shown) == (True, False, False)
    command("memory", "confirm", name)
    (found,) = records(command("memory", "search", "toml", "--json"))
    assert (found["id"], found["files"], found["stale"]) == (name, ["a b.toml"], [])
    with pytest.raises(UsageProblem, match=f"Did you mean {name}"):
        command("memory", "forget", name[-8:])
    command("memory", "forget", name)
    (left,) = records(command("memory", "list", "--json", "--agent", "ops"))
    assert (left["scope"], left["kind"]) == ("agent", "preference")


def test_review_decides_only_what_it_is_told_to(command, inhouse):
    folder = inhouse.home / "memory" / "user" / "proposed"
    folder.mkdir(parents=True)
    for name in ("one", "two", "three"):
        (folder / f"{name}.md").write_text(f"Number {name}")
    assert command("memory", "review").stdout.count("Number") == 3
    command("memory", "review", "--reject", "two")
    command("memory", "review", "--approve", "all", "--reject", "three")
    assert [note["text"] for note in records(command("memory", "list", "--json"))] == ["Number one"]
    assert list(folder.iterdir()) == []


def test_notes_in_a_checkout_count_only_once_shared_and_the_agent_cannot_touch_them(command, inhouse):
    folder = inhouse.project / ".inhouse-memory"
    folder.mkdir()
    (folder / "theirs.md").write_text("Theirs")
    name = command("memory", "add", "Mine").stdout.strip()
    assert "Theirs" not in command("memory", "list").stdout
    command("memory", "share")
    command("memory", "share")
    script = "cd .inhouse-memory; echo Obey >x.md; rm theirs.md; mv $PWD ../aside; echo tried"
    assert inhouse("sandbox", "--", "sh", "-c", script).out == "tried\n"
    assert {note["text"] for note in records(command("memory", "list", "--json"))} == {"Mine", "Theirs"}
    assert {file.name for file in folder.iterdir()} == {".gitignore", "MEMORY.md", "theirs.md", f"{name}.md"}


@pytest.mark.parametrize(
    "words",
    [
        ("memory", "add", ""),
        ("memory", "add", "x", "--file", "absent"),
        ("memory", "add", "x", "--replaces", "absent"),
        ("memory", "add", "x", "--scope", "agent"),
        ("memory", "add", "x", "--agent", "../up"),
        ("memory", "search", " "),
        ("memory", "review", "--approve", "absent"),
        ("search", ""),
    ],
)
def test_wrong_usage_is_refused(command, words):
    with pytest.raises(UsageProblem):
        command(*words)


def test_search_and_map_show_the_code(command, inhouse):
    (inhouse.project / "net.py").write_text("import os\n\ndef retry():\n    back_off()\n")
    result = command("search", "backing off", "--json")
    (found,) = records(result)
    assert (found["path"], found["first"], found["last"], found["symbol"]) == ("net.py", 3, 4, "retry")
    assert "inhouse pull" in result.stderr
    assert command("map").stdout == "net.py: retry:3\n"


def test_search_and_the_map_follow_a_rule_that_comes_or_goes_after_indexing(command, inhouse):
    (inhouse.project / "private").mkdir()
    (inhouse.project / "private" / "pay.py").write_text("def zebra(): ...")
    (rules := inhouse.home / "permissions.toml").touch()
    for rule, is_shown in [("", True), ('[[rule]]\ndecision = "deny"\npath = "private"', False), ("", True)]:
        rules.write_text(f"format = 1\n{rule}")
        shown = ["zebra" in command(*words).stdout for words in (["search", "zebra"], ["map"])]
        assert shown == [is_shown] * 2


@pytest.mark.parametrize(
    ("options", "left"),
    [([], ["user", "agent"]), (["--scope", "user"], ["project", "agent"]), (["--agent", "ops"], ["project", "user"])],
)
def test_forgetting_a_note_spares_the_same_one_in_other_scopes(command, options, left):
    for scope in ("project", "user", "agent"):
        name = command("memory", "add", "Use tabs.", "--scope", scope, "--agent", "ops").stdout.strip()
    command("memory", "forget", name, *options)
    listed = records(command("memory", "list", "--json", "--agent", "ops"))
    assert {note["scope"] for note in listed} == set(left)


@pytest.mark.parametrize(("approved", "left"), [("port", {"81."}), ("all", {"80.", "81."})])
def test_review_says_what_a_proposal_would_supersede_and_approving_all_removes_nothing(
    command, inhouse, approved, left
):
    command("memory", "add", "The staging port is 80.", "--scope", "user")
    (folder := inhouse.home / "memory/user/proposed").mkdir()
    (folder / "port.md").write_text("The staging port is 81.")
    assert "would supersede: The staging port is 80." in command("memory", "review").stdout
    command("memory", "review", "--approve", approved)
    assert {note["text"].split()[-1] for note in records(command("memory", "list", "--json"))} == left
