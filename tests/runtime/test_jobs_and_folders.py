"""Background jobs that outlast turns, and added folders, through each way in."""

import asyncio
import socket
import subprocess
import time

import acp
import httpx
import pytest
from acp import schema

from inhouse.agent.sandbox.ownership import SETTLE_NANOSECONDS, Ownership
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.sdk import Agent
from inhouse.runtime.session import added_folders
from tests import dev_server
from tests.runtime.test_acp import Editor, agent_for
from tests.screens import CTRL_D, Screen
from tests.scripted import call, wait_until
from tests.trees import commit_all, git, lay

WRITES_ON_CUE = "until [ -e go ]; do sleep 0.01; done; rm old; echo job > built; touch done; sleep 600"


@pytest.fixture
def lib(inhouse):
    lay(folder := inhouse.project.resolve().parent / "lib", {"util.py": "one = 1\n"})
    return folder


def test_in_the_terminal_a_server_outlasts_its_turn_is_opened_and_ends_with_the_conversation(inhouse, lib):
    port, start = dev_server.starting(inhouse.project)
    with Screen(inhouse, replies=[*start, "Serving.", start[1], "Still there."]) as screen:
        screen.ready()
        screen.say("/jobs", "No job is running.")
        screen.say("Serve it", "Serving.", f"Job 1: python3 serve.py {port} · port {port}", "/jobs open 1")
        assert not dev_server.is_served(port)
        screen.say("Is it up?", "Still there.")
        assert f"Background jobs still running: 1 (python3 serve.py {port})" in inhouse.requests[-1]["prompt"]
        screen.say("/jobs open 1", f"open at http://localhost:{port}/")
        assert "WebSocket" in httpx.get(f"http://localhost:{port}/", trust_env=False).text
        screen.say("/jobs open 2", "No job 2 is running.")
        screen.say("/jobs open one", "/jobs does not take 'open one'.")
        screen.say("/add-dir ../lib", "First type: /jobs stop all")
        screen.say("/new", "Stopped job 1")
        assert not dev_server.is_served(port)
        screen.press(CTRL_D)
        assert screen.end() == 0


def test_undo_takes_back_what_a_job_wrote_after_its_turn_and_keeps_the_user_s_edits(inhouse):
    project = inhouse.project
    lay(project, {"old": "old"})
    with Screen(inhouse, replies=[call("bash", command=WRITES_ON_CUE, background=True), "Watching."]) as screen:
        screen.ready()
        screen.say("Watch", "Watching.")
        lay(project, {"go": "", "notes": "mine"})
        wait_until((project / "done").exists)
        screen.say("/undo", "Restored old", "Removed built", "Undone.")
        assert sorted(file.name for file in project.iterdir()) == ["go", "notes", "old"]
        screen.say("/redo", "Redone.")
        assert (project / "built").read_text() == "job\n"
        screen.say("/jobs stop 1", "Stopped job 1.")


def test_a_file_is_a_job_s_only_while_nobody_else_has_changed_it(tmp_path):
    def write(name, *, by_job):
        time.sleep(0.02)  # A file's time is coarse.
        if by_job:
            ownership.touch(str(tmp_path / name))
        (tmp_path / name).write_text("x")
        ownership.release([str(tmp_path / "open")], time.time_ns() + SETTLE_NANOSECONDS)

    ownership = Ownership()
    authors = {"job": [True, True], "open": [True], "then_user": [True, False], "after_user": [False, True]}
    for name, each in (authors | {"deleted": [True]}).items():
        for by_job in each:
            write(name, by_job=by_job)
    (tmp_path / "deleted").unlink()
    (tmp_path / "open").write_text("more, with no call that is traced")
    ownership.begin_checkpoint()
    paths = {name: str(tmp_path / name) for name in (*authors, "deleted")}
    assert [name for name, path in paths.items() if ownership.owns(path, path)] == ["job", "open"]
    write("after_user", by_job=True)
    ownership.begin_checkpoint()
    assert ownership.owns(paths["after_user"], paths["after_user"]) and ownership.owns(paths["open"], paths["open"])
    ownership.has_outlasted_turn = True
    assert not ownership.owns(paths["open"], paths["open"])


def test_a_single_run_ends_its_jobs_and_covers_an_added_folder_with_diff_and_undo(inhouse, lib):
    job = call("bash", command="echo 'two = 2' >> ../lib/util.py; sleep 600", background=True)
    wait = call("bash", command="until grep -q two ../lib/util.py; do sleep 0.01; done")
    run = inhouse("run", "Extend it", "--add-dir", "../lib", replies=[job, wait, "Done."])
    assert [change.path for change in run.end.changes] == [f"{lib}/util.py"] and "/jobs" not in run.err
    assert f"Other folders to work in, by absolute path: {lib}" in run.prompts[0]
    patch = inhouse("diff")
    assert "+++ b/../lib/util.py\n" in patch.out and "not in the patch" not in patch.err
    assert inhouse("undo").status == 0 and (lib / "util.py").read_text() == "one = 1\n"
    subprocess.run(["git", "apply", "--unsafe-paths"], input=patch.out.encode(), cwd=inhouse.project, check=True)
    assert (lib / "util.py").read_text() == "one = 1\ntwo = 2\n"
    again = inhouse("-c", "-p", "Read it", replies=[call("read", path=f"{lib}/util.py"), "Read."])
    assert "2\ttwo = 2" in again.prompts[-1]
    (lib / "util.py").unlink()
    lib.rmdir()
    assert f"The added folder {lib} is gone" in inhouse("-c", "-p", "Go on", replies=["Fine."]).err


def test_in_the_terminal_a_folder_is_added_in_mid_conversation_rewound_and_resumed(inhouse, lib):
    append = call("bash", command="echo 'two = 2' >> ../lib/util.py")
    with Screen(inhouse, replies=["Hello.", append, "Extended."]) as screen:
        screen.ready()
        screen.say("Say hello", "Hello.")
        screen.say("/add-dir ../nowhere", "is not a folder")
        screen.say('/add-dir "../lib"', "The agent works in")
        screen.say("Extend it", "Extended.")
        screen.say("/diff all", "../lib/util.py", "+two = 2")
        screen.say("/rewind 1 files", "Undone.")
        assert (lib / "util.py").read_text() == "one = 1\n"
    with Screen(inhouse, "--continue", replies=[append, "Once more."]) as screen:
        screen.ready()
        screen.say("Again", "Once more.")
    assert (lib / "util.py").read_text() == "one = 1\ntwo = 2\n"


def test_a_test_that_a_change_in_an_added_folder_breaks_is_not_taken_for_an_old_failure(inhouse, lib):
    test = f"import sys, unittest\nsys.path.append({str(lib)!r})\nimport util\n\n"
    test += "class Test(unittest.TestCase):\n    def test_one(self):\n        assert util.one == 1\n"
    lay(inhouse.project, {"test_one.py": test, "Makefile": "test:\n\tpython3 -m unittest -v\n"})
    replies = [call("bash", command="echo 'one = 2' > ../lib/util.py"), *["Done."] * 4]
    run = inhouse("run", "Change the number", "--add-dir", lib, replies=replies)
    assert run.end.outcome != "done" and f"before the run changed {lib}/util.py" in run.prompts[-1]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        *((name, "too wide") for name in ("/", "~", "/usr", "/tmp", "/proc/self")),
        *((name, "is not a folder") for name in ("missing", "../lib/util.py", "", "a\0b", "x" * 5000)),
        ("../lib/.git", "may not change .git"),
        ("../home", "inhouse's own files"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_folder_that_cannot_be_added_is_refused(in_process, lib, monkeypatch, name, said):
    monkeypatch.setenv("HOME", str(in_process.user))
    (lib / ".git").mkdir()
    with pytest.raises(UsageProblem, match=said):
        added_folders.with_more((), [name], in_process.project.resolve(), in_process.paths, print)


def test_added_folders_are_never_nested(in_process, lib):
    root, notes = in_process.project.resolve(), []
    for folder in (root / "src", lib / "a", lib / "b"):
        folder.mkdir()
    names = ["src", "../lib/a", "../lib", "../lib/b", lib]
    assert added_folders.with_more((), names, root, in_process.paths, notes.append) == (lib,)
    assert len(notes) == 2 and all("need not be added" in note for note in notes)
    with pytest.raises(UsageProblem, match="holds the folder that the agent works in"):
        added_folders.with_more((), [".."], root / "src", in_process.paths, print)


def test_what_a_sub_agent_changes_in_an_added_folder_is_undone_too(inhouse, lib):
    edit = call("edit", path=f"{lib}/util.py", old="1", new="2")
    replies = [call("task", agent="general", prompt="Make it two"), edit, "It is two.", "Done."]
    run = inhouse("run", "Have it changed", "--add-dir", lib, replies=replies)
    assert [change.path for change in run.end.changes] == [f"{lib}/util.py"]
    assert inhouse("undo").status == 0 and (lib / "util.py").read_text() == "one = 1\n"


def test_another_part_of_the_same_checkout_can_be_added(inhouse):
    top = inhouse.project.resolve()
    lay(top, {"app/main.py": "", "lib/util.py": "one = 1\n", "lib/.env": "KEY=hunter2hunter2", "other/a": "a"})
    commit_all(top)
    inhouse.project = top / "app"
    line = "rev ../lib/.env; echo > ../other/a; echo >> ../lib/util.py; git commit -qm Two ../lib/util.py"
    run = inhouse("run", "Commit a blank line", "--add-dir", "../lib", replies=[call("bash", command=line), "Done."])
    assert "2retnuh" not in run.prompts[-1] and (top / "other/a").read_text() == "a"
    assert git(top, "log", "--format=%s").split() == ["Two", "Start"]
    assert inhouse("undo").status == 0
    assert (git(top, "log", "--format=%s"), git(top, "status", "--short")) == ("Start\n", "")


def test_an_editor_gives_folders_adds_one_and_opens_a_job(inhouse, lib):
    lay(more := lib.parent / "more", {"notes.txt": "a\n"})
    port, start = dev_server.starting(inhouse.project)
    edits = [
        call("edit", path=f"{lib}/util.py", old="1", new="2"),
        call("edit", path="../more/notes.txt", old="a", new="b"),
    ]
    inhouse.script(*edits, *start, "Serving.")
    cwd = str(inhouse.project)

    async def work():
        async with agent_for(editor := Editor(), inhouse) as agent:
            with pytest.raises(acp.RequestError, match="too wide"):
                await agent.new_session(cwd=cwd, mcp_servers=[], additional_directories=["/"])
            name = (await agent.new_session(cwd=cwd, mcp_servers=[], additional_directories=[str(lib)])).session_id

            async def say(text):
                editor.updates.clear()
                await agent.prompt(session_id=name, prompt=[schema.TextContentBlock(text=text)])
                return editor.text()

            assert f"{lib}, {more}" in await say("/add-dir ../more")
            assert f"port {port}" in await say("Change both, and serve")
            assert [path for path, *_ in editor.diffs] == [f"{lib}/util.py", f"{more}/notes.txt"]
            assert f"http://localhost:{port}/" in await say("/jobs open 1") and dev_server.is_served(port)
            await agent.load_session(cwd=cwd, session_id=name, mcp_servers=[])
            assert not dev_server.is_served(port) and str(lib) not in await say("/add-dir")
            await agent.load_session(cwd=cwd, session_id=name, mcp_servers=[], additional_directories=[str(more)])
            assert f"{inhouse.project.resolve()}, {more}" in await say("/add-dir")
            assert "Undone." in await say("/undo")

    asyncio.run(work())
    assert ((lib / "util.py").read_text(), (more / "notes.txt").read_text()) == ("one = 1\n", "a\n")


def test_a_program_adds_a_folder_and_opens_a_job_whose_port_is_taken_on_the_host(in_process, lib):
    port, start = dev_server.starting(in_process.project)
    lay(lib, {"old": "old"})
    watch = call("bash", command=f"cd ../lib; {WRITES_ON_CUE}", background=True)
    in_process.script(*start, watch, "Serving.", "Hello.")
    with Agent(in_process.project, add_dirs=[lib]) as agent, socket.create_server(("127.0.0.1", port)):
        agent.run("Serve it")
        assert [(job.number, job.ports) for job in agent.jobs] == [(1, (port,)), (2, ())]
        (url,) = agent.open_job(1)
        assert str(port) not in url and "WebSocket" in httpx.get(url, trust_env=False).text
        with pytest.raises(UsageProblem, match="not seen to listen"):
            agent.open_job(2)
        agent.stop_job(1)
        assert not dev_server.is_served(httpx.URL(url).port)
        (lib / "go").touch()
        wait_until((lib / "done").exists)
        assert not agent.run("Say hello").changes
        assert agent.undo().verdict == "undone"
    assert sorted(file.name for file in lib.iterdir()) == ["go", "old", "util.py"]
