"""What is deleted is gone from every file that inhouse keeps."""

import json
import os
import subprocess
import time

import pytest

from inhouse.agent.events import RunStarted, ToolFinished
from inhouse.runtime.config import saved_rules
from inhouse.runtime.session import history, typed_lines
from tests.scripted import Scripted, call, wait_until
from tests.trees import commit_all

WORD = "quokkazephyr"
TASK = f'Put "{WORD}" \\ café in units.py.'


def holders(inhouse, word=WORD):
    """Return the files of inhouse's home that hold a word, and the checkpoints if one of their objects does."""
    files = [file for file in inhouse.home.rglob("*") if file.is_file()]
    found = [file for file in files if word.encode() in file.read_bytes() or word in file.name]
    command = ["git", "--git-dir", inhouse.paths.checkpoints, "cat-file", "--batch-all-objects", "--batch"]
    objects = subprocess.run(command, capture_output=True, check=True).stdout
    return [str(file.relative_to(inhouse.home)) for file in found] + ["objects"] * (word.encode() in objects)


def run(inhouse, *arguments, replies=("Done.",), **settings):
    done = inhouse(*arguments, replies=replies, **settings)
    assert done.status == 0, done.err
    return done.of(RunStarted)[0].session


def stored(inhouse):
    return {log.stem for log in inhouse.logs}


def age(inhouse, session, days):
    then = time.time() - days * 24 * 3600
    os.utime(history.log_of(inhouse.paths, session), (then, then))


def test_a_deleted_session_leaves_no_trace_and_the_others_can_still_be_undone(inhouse):
    (inhouse.project / "units.py").write_text("old = 1\n")
    commit_all(inhouse.project)
    replies = [
        call("bash", command=f"echo 'def {WORD}(): pass' > units.py; yes {WORD} | head -20000"),
        call("remember", text=f"The password is not {WORD}."),
        "Done.",
    ]
    session = run(inhouse, "run", TASK, replies=replies)
    assert WORD in inhouse("search", WORD).out
    (inhouse.project / "units.py").write_text("old = 1\n")
    replies = [call("recall", query="put café in units.py"), call("write", path="kept.txt", content="kept"), "Done."]
    later = inhouse("run", "Put another café in units.py.", replies=replies)
    assert WORD in later.of(ToolFinished)[0].output
    typed = typed_lines.file_of(inhouse.paths, inhouse.project)
    in_no_log = [f"/commit Add {WORD}", f"!echo {WORD}", f"Taken back: {WORD}"]
    typed_lines.write(typed, [f"/plan {TASK.replace('units', '@units')}", *in_no_log, "Put another café in @units.py."])
    inhouse.paths.saved_prompts.mkdir(exist_ok=True)
    (inhouse.paths.saved_prompts / "a.state").write_text(WORD)
    kinds = {name.split("/")[0] for name in holders(inhouse)}
    assert kinds >= {"sessions", "objects", "memory", "cache", "typed"}

    assert inhouse("sessions", "delete", session[-4:]).status == 0
    assert holders(inhouse) == holders(inhouse, session) == []
    assert typed_lines.read(typed) == ["Put another café in @units.py."]
    assert "(a deleted note)" in inhouse("show", "--json").out
    assert inhouse("undo").status == 0
    assert not (inhouse.project / "kept.txt").exists()


def test_a_conversation_is_deleted_whole_but_only_with_consent(inhouse):
    other = run(inhouse, "run", "Another matter.")
    first = run(inhouse, "run", f"My key is password={WORD}9X7 so use it.")
    second = run(inhouse, "-p", "--continue", "Go on.")
    refused = inhouse("sessions", "delete", first)
    assert (refused.status, second in refused.err, stored(inhouse)) == (2, True, {other, first, second})
    assert inhouse("sessions", "delete", second, "--yes").status == 0
    assert (stored(inhouse), holders(inhouse)) == ({other}, [])
    assert other in inhouse("show").out


def test_a_conversation_is_deleted_by_the_name_that_the_console_shows(inhouse):
    run(inhouse, "run", "Begin.", memory=False)
    start, rest = inhouse.logs[0].read_text().split("\n", 1)
    inhouse.logs[0].write_text(json.dumps(json.loads(start) | {"conversation": "20270104-101500-3f2a"}) + "\n" + rest)
    assert (inhouse("sessions", "delete", "20270104-101500-3f2a").status, inhouse.logs) == (0, [])


def test_a_running_session_is_not_deleted(inhouse):
    process = inhouse.start("run", "Wait.", replies=[Scripted("", then="hang")])
    wait_until(lambda: inhouse.requests, process)
    refused = inhouse("sessions", "purge", "--yes")
    assert ("still running" in refused.err, len(inhouse.logs)) == (True, 1)


def test_a_damaged_log_can_be_deleted(inhouse):
    session = run(inhouse, "run", "Write.", replies=[call("write", path="a.txt", content=WORD), "Done."], memory=False)
    inhouse.logs[0].write_text(f"{WORD}\n")
    assert (inhouse("sessions", "delete", session).status, holders(inhouse)) == (0, [])


def test_a_purge_takes_all_of_one_project_even_if_its_folder_is_gone(inhouse):
    kept = run(inhouse, "run", "Another matter.")
    inhouse("memory", "add", "The staging server is called borealis.")
    other = inhouse.project
    inhouse.project = other.with_name("project two")
    (inhouse.project / "inner").mkdir(parents=True)
    (inhouse.project / "inner/a.py").write_text(f"def {WORD}(): pass\n")
    commit_all(inhouse.project)
    inhouse("memory", "add", f"The server is called {WORD}.")
    inhouse.project /= "inner"
    run(inhouse, "run", TASK)
    inhouse("search", WORD)
    gone = inhouse.project.parent
    subprocess.run(["rm", "-rf", gone], check=True)
    inhouse.project = other
    assert (inhouse("sessions", "purge", str(gone)).status, len(stored(inhouse))) == (2, 2)
    assert inhouse("sessions", "purge", str(gone), "--yes").status == 0
    assert (stored(inhouse), holders(inhouse)) == ({kept}, [])
    assert "borealis" in inhouse("memory", "list").out


def test_a_purge_takes_saved_prefixes_and_indexes_without_a_session_and_names_a_moved_project(inhouse):
    run(inhouse, "run", "Another matter.")
    before = inhouse.project.resolve()
    top = before.rename(before.with_name("moved"))
    inhouse.project = top / "inner"
    inhouse.project.mkdir()
    (inhouse.project / "a.py").write_text(f"def {WORD}(): pass\n")
    inhouse("search", WORD, "--quick")
    saved_rules.add(inhouse.paths, top, [f"./{WORD}"], outside=True)
    assert {name.split("/")[0] for name in holders(inhouse)} == {"allowed", "cache"}
    assert f"folders that are gone: {before}" in inhouse("sessions", "purge", str(top), "--yes").err
    assert holders(inhouse) == []


def test_a_worktree_is_left_and_named(inhouse):
    (inhouse.project / "a.txt").touch()
    commit_all(inhouse.project)
    session = run(inhouse, "run", "Write.", "--worktree", replies=[call("write", path="b.txt", content="b"), "Done."])
    top = inhouse.paths.worktrees / session
    assert str(top) in inhouse("sessions", "delete", session).err
    assert (top / "b.txt").exists()


@pytest.mark.parametrize("command", [("sessions",), ("run", "Something new.")])
def test_retention_deletes_only_conversations_that_are_old_throughout(inhouse, command):
    old = run(inhouse, "run", TASK)
    begun = run(inhouse, "run", "Begin.")
    continued = run(inhouse, "-p", "--continue", "Go on.")
    for session in (old, begun):
        age(inhouse, session, 31)
    inhouse(*command, replies=["Done."])
    assert old in stored(inhouse)
    inhouse(*command, replies=["Done."], retention_days=30)
    assert (stored(inhouse) & {old, begun, continued}, holders(inhouse)) == ({begun, continued}, [])


def test_retention_spares_the_conversation_that_is_being_continued(inhouse):
    first = run(inhouse, "run", "Begin.")
    age(inhouse, first, 31)
    second = run(inhouse, "-p", "--continue", "Go on.", retention_days=30)
    assert stored(inhouse) == {first, second}


def test_doctor_shows_what_the_state_takes(inhouse):
    inhouse.paths.saved_prompts.mkdir(parents=True)
    (inhouse.paths.saved_prompts / "a.state").write_bytes(os.urandom(3 * 2**20))
    disk = json.loads(inhouse("doctor", "--json").out)["disk"]
    assert disk["saved prompts"] >= 3 * 2**20 > disk["engines and other caches"]
    assert "saved prompts 3 MiB" in inhouse("doctor").out
