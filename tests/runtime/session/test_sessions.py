"""Listing, replaying and resuming sessions, and undoing them, through the real command."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from inhouse.agent.events import AttemptStarted, Noticed, ToolFinished
from inhouse.hardware.errors import Problem
from inhouse.runtime.cli.arguments import app
from tests.killing import kill_and_resume
from tests.scripted import INSISTING, Scripted, call, wait_until
from tests.trees import commit_all, git, tree

RELEASED_LOG = Path(__file__).parents[2] / "released/stored/home/sessions/20270102-150226-6a6c.jsonl"


@pytest.fixture
def ask(inhouse, monkeypatch):
    """A command that needs no engine, in this process. Gives its status and all that it said."""

    def ask(*arguments):
        monkeypatch.setenv("INHOUSE_HOME", str(inhouse.home))
        monkeypatch.setenv("HOME", str(inhouse.user))
        monkeypatch.chdir(inhouse.project)
        try:
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        except Problem as problem:
            return problem.exit_status, str(problem)
        return result.exit_code, result.output

    return ask


def test_rm_rf_in_a_subfolder_is_undone_and_the_repository_is_untouched(inhouse, ask):
    top, inhouse.project = inhouse.project, inhouse.project / "my app"
    (inhouse.project / "src").mkdir(parents=True)
    (top / ".gitignore").write_text("*.log\n")
    (inhouse.project / "src/a.txt").write_bytes(b"\xef\xbb\xbfone\r\n")
    commit_all(top)
    (inhouse.project / ".untracked").write_bytes(b"\0\xff")
    (inhouse.project / "run.log").touch()
    before = tree(top)
    replies = [call("write", path="new", content="x\n"), call("bash", command="rm -rf ./* .[!.]*"), "Done."]
    assert inhouse("run", "Tidy up.", replies=replies).status == 0
    assert not any(inhouse.project.iterdir())
    assert "2  bash command='rm -rf" in ask("diff", "--list")[1]
    assert ask("diff", "--step", "1")[1].endswith("+++ b/new\n@@ -0,0 +1 @@\n+x\n")
    assert "b/new" not in ask("diff")[1]
    assert ask("undo", "--step", "3")[0] == 2

    (inhouse.project / ".untracked").write_text("mine")
    status, said = ask("undo")
    assert (status, "Conflict: .untracked" in said, len(tree(inhouse.project))) == (1, True, 1)
    status, said = ask("undo", "--on-conflict", "overwrite")
    assert (status, "Restored run.log" in said, "Restored src/a.txt" in said) == (0, True, True)
    assert tree(top) == before
    assert ask("undo", "--step", "3-")[0] == 0
    assert (inhouse.project / ".untracked").read_text() == "mine"

    shutil.rmtree(inhouse.home / "checkpoints")
    assert "pruned or deleted" in ask("undo")[1]
    assert ask("sessions")[1].endswith("(no undo)\n")
    assert "Step 3, an undo" in ask("show")[1]


def test_a_killed_call_is_not_run_again_and_the_user_s_later_work_is_not_its(inhouse, ask):
    replies = [call("bash", command="echo once >> effects; touch waiting; sleep 600")]
    process = inhouse.start("run", "Work.", "--context", "12000", replies=replies, endpoint_key="hush", max_calls=1)
    wait_until((inhouse.project / "waiting").exists, process)
    assert " running " in ask("sessions")[1]
    assert ask("undo")[0] == ask("resume")[0] == 3
    process.kill()
    inhouse.finish(process)
    (log,) = inhouse.logs
    (inhouse.project / f".inhouse-{'0' * 32}").write_text("half a fi")
    wait_until(
        lambda: (
            (inhouse.project / "mine").touch() or (inhouse.project / "mine").stat().st_ctime > log.stat().st_mtime + 2.1
        )
    )
    assert " killed " in ask("sessions")[1]
    assert "inhouse resume" in ask("show")[1]

    run = inhouse("resume", replies=[call("read", path="effects")], model=None, max_calls=9)
    assert (run.end.outcome, "limit of 1 calls" in run.out) == ("limit", True)
    assert "It changed effects, waiting." in run.of(ToolFinished)[0].output
    assert run.of(Noticed)[0].text.endswith("changed mine.")
    run = inhouse("resume", log.stem[-4:], replies=[call("read", path="effects"), "Done."])
    assert (run.status, run.of(ToolFinished)[-1].output) == (0, "1\tonce")
    assert "hush" not in log.read_text()
    assert "done already" in ask("resume")[1]
    assert (ask("undo")[0], [file.name for file in inhouse.project.iterdir()]) == (0, ["mine"])
    assert " undone " in ask("sessions")[1]


@pytest.fixture
def two_sessions(inhouse):
    """The logs of a run whose work is wanted, and of a later one with two steps."""
    inhouse("run", "First.", replies=[call("write", path="wanted", content=""), "Done."])
    (first,) = inhouse.logs
    inhouse("run", "Second.", replies=[*(call("write", path=name, content="") for name in "ab"), "Done."])
    (second,) = set(inhouse.logs) - {first}
    return first, second


def names_in(folder):
    return sorted(file.name for file in folder.iterdir())


@pytest.mark.parametrize("is_noted", [True, False])
@pytest.mark.parametrize("start", [b"", b"\0" * 40 + b"\n"])
def test_a_damaged_log_does_not_make_undo_take_another_session(inhouse, ask, two_sessions, start, is_noted):
    two_sessions[1].write_bytes(start)
    if not is_noted:
        shutil.rmtree(inhouse.home / "sessions/last")
    status, said = ask("undo")
    assert (status, "damaged" in said, names_in(inhouse.project)) == (3, True, ["a", "b", "wanted"])


def test_a_clock_that_was_set_back_does_not_make_undo_take_another_session(inhouse, ask, two_sessions):
    os.utime(two_sessions[1], (0, 0))
    assert (ask("undo")[0], names_in(inhouse.project)) == (0, ["wanted"])


@pytest.mark.parametrize("last", ["step_started", "tool_finished"])
def test_a_log_that_lost_its_end_is_still_undone_whole(inhouse, ask, two_sessions, last):
    text = two_sessions[1].read_text()
    two_sessions[1].write_text(text[: text.index("\n", text.index(f'"type": "{last}"')) + 1])
    assert (ask("undo")[0], names_in(inhouse.project)) == (0, ["wanted"])


def test_what_the_user_saves_during_the_check_is_neither_committed_nor_undone_unasked(inhouse, ask):
    (inhouse.project / "notes").write_text("old")
    commit_all(inhouse.project)
    # It waits neither before the first request nor in the copy that tries the commit, which has no .git.
    check = "test -e made -a -e .git || exit 0; touch waiting; while [ -e waiting ]; do sleep 0.01; done"
    replies = [call("write", path="made", content=""), "Done."]
    process = inhouse.start("run", "Work.", "--check", check, "--commit", replies=replies)
    wait_until((inhouse.project / "waiting").exists, process)
    (inhouse.project / "notes").write_text("mine")
    (inhouse.project / "waiting").unlink()
    assert "not seen to be the run's doing: notes" in inhouse.finish(process).out
    assert git(inhouse.project, "show", "--name-only", "--format=") == "made\n"
    assert (ask("undo")[0], (inhouse.project / "notes").read_text()) == (0, "mine")
    assert (ask("undo", "--all")[0], (inhouse.project / "notes").read_text()) == (0, "old")


def test_kills_at_random_moments(inhouse):
    assert kill_and_resume(inhouse, random.Random(1), kills=3)


@pytest.mark.settings(extras="notes")  # A resumed run makes its map anew, of the files as it finds them.
def test_a_resumed_run_keeps_its_prompt_and_its_next_attempt_starts_from_the_original_files(inhouse):
    replies = [call("write", path="litter", content=""), Scripted("Do", then="hang")]
    process = inhouse.start("run", "Work.", "--check", "test -e right", replies=replies, attempts=2)
    wait_until((inhouse.engine / "waiting").exists, process)
    os.killpg(process.pid, signal.SIGINT)
    first = inhouse.finish(process)
    run = inhouse("resume", replies=[*INSISTING, "A note.", call("write", path="right", content=""), "Done."])
    assert (run.status, run.end.attempts, run.of(AttemptStarted)[0].restored) == (0, 2, ("litter",))
    notes = "Your notes on earlier attempts, which were undone:\nA note.\n\n"
    assert (run.prompts[0], run.prompts[-2].replace(notes, "")) == (first.prompts[1], first.prompts[0])


def test_a_second_run_in_a_folder_waits_and_each_can_be_undone_alone(inhouse, ask):
    wait = call("bash", command="touch first; until [ -e go ]; do sleep 0.01; done; rm go")
    one = inhouse.start("run", "One.", replies=[wait, "Done."])
    wait_until((inhouse.project / "first").exists, one)
    two = inhouse.start("run", "Two.", replies=[call("write", path="second", content=""), "Done."])
    assert b"Waiting" in two.stderr.readline()
    one.send_signal(signal.SIGINT)
    assert [inhouse.finish(process).status for process in (one, two)] == [130, 0]
    earlier, later = map(json.loads, ask("sessions", "--json")[1].splitlines())
    assert (earlier["state"], later["task"]) == ("interrupted", "Two.")
    assert ask("undo", earlier["session"])[0] == 0
    assert [file.name for file in inhouse.project.iterdir()] == ["second"]


def test_a_worktree_s_check_runs_its_code_through_an_editable_install(inhouse, ask):
    top, inhouse.project = inhouse.project, inhouse.project / "app"
    (inhouse.project / "src").mkdir(parents=True)
    (inhouse.project / "src/shop.py").write_text("PRICE = 1\n")
    (top / ".gitignore").write_text(".venv/\n")
    commit_all(top)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", inhouse.project / ".venv"], check=True)
    (next(inhouse.project.glob(".venv/lib/*/site-packages")) / "shop.pth").write_text(f"{inhouse.project}/src\n")
    inhouse.environment["PATH"] = f"{inhouse.project}/.venv/bin:{inhouse.environment['PATH']}:{sys.base_prefix}/bin"
    inhouse.environment["PYTHONPATH"] = ""
    before = tree(inhouse.project)
    test = "-c 'import shop; assert shop.PRICE == 2'"
    check = f"python {test} && .venv/bin/python {test} && git status --short | grep -x ' M src/shop.py'"
    replies = [call("bash", command=f"touch '{top}/stray' .venv/stray; sed -i s/1/2/ src/shop.py"), "Done."]
    run = inhouse("run", "Raise the price.", "--check", check, "--worktree", "--commit", replies=replies)
    branch = f"inhouse/{run.events[0].session}"
    assert (run.status, run.events[-1].branch, branch in run.out) == (0, branch, True), run.err
    assert (tree(inhouse.project), git(top, "status", "--short")) == (before, "")
    assert git(top, "log", "--format=%s", "--name-only", f"main..{branch}") == "Raise the price.\n\napp/src/shop.py\n"
    assert git(run.events[0].workspace, "status", "--short") == ""
    assert "+PRICE = 2" in ask("diff")[1]


def test_a_result_that_fails_its_check_is_not_committed_and_the_check_s_output_is_undone(inhouse, ask):
    (inhouse.project / ".gitignore").write_text("output\n")
    (inhouse.project / "output").touch()
    commit_all(inhouse.project)
    replies = [call("write", path="new", content=""), *INSISTING]
    assert inhouse("run", "Work.", "--check", "date >> output; false", "--commit", replies=replies).status == 1
    assert git(inhouse.project, "status", "--short") == "?? new\n"
    status, said = ask("undo")
    assert (status, "Restored output" in said) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "Go.", "--commit"], "git init"),
        (["run", "Go.", "--worktree"], "git init"),
        (["undo"], "no session in"),
        (["show", "../*"], "No session matches"),
    ],
)
def test_wrong_usage(ask, arguments, said):
    status, output = ask(*arguments)
    assert (status, said in output) == (2, True)


def test_a_log_whose_checkpoints_are_gone_still_opens_and_a_damaged_one_is_named(inhouse, ask):
    (inhouse.home / "sessions").mkdir()
    log = Path(shutil.copy(RELEASED_LOG, inhouse.home / "sessions"))
    (inhouse.home / "sessions/empty.jsonl").touch()
    with log.open("a") as file:
        file.write('{"type": "of_a_later_release"}\n{"type": "torn')
    assert ask("sessions", "--all")[1].split() == [
        log.stem,
        "done",
        "/srv/released/finished",
        "Raise",
        "the",
        "price.",
        "(no",
        "undo)",
    ]
    assert all(text in ask("show", "6a6c")[1] for text in ("Raise the price.", "+price = 2", "Done"))
    assert all("pruned or deleted" in ask(command, "6a6c")[1] for command in ("diff", "undo", "resume"))
    with log.open("a") as file:
        file.write("\n")
    assert "damaged" in ask("sessions", "--all")[1]
    assert f"of {log} is not an event" in ask("show", "6a6c")[1]
