"""/commit, through the SDK, a terminal and an editor."""

import asyncio
import subprocess

import pytest
from acp import schema

from inhouse.runtime.sdk import Agent, Problem
from tests.runtime.test_acp import Editor, agent_for
from tests.screens import ENTER, Screen
from tests.scripted import call

START = """git init -q -b main; git config user.name Ann; git config user.email ann@example.org
seq 20 > 'é b'; echo old > gone; echo one > mine; echo '*.log' > .gitignore; git add .; git commit -qm Start"""
WRITE = (call("write", path="new", content="x\n"), "Written.")


@pytest.fixture
def sh(inhouse):
    def sh(script):
        options = {"cwd": inhouse.project, "env": inhouse.environment, "check": True, "text": True}
        return subprocess.run(["bash", "-ec", script], stdout=subprocess.PIPE, **options).stdout.strip("\n")

    sh(START)
    return sh


@pytest.fixture
def agent(in_process, sh):
    with Agent(in_process.project) as agent:
        yield agent


@pytest.fixture
def turn(agent, in_process):
    def turn(*commands):
        in_process.script(*(call("bash", command=command) for command in commands), "Done.")
        agent.run("Change things")

    return turn


def hook(name, body):
    return f"cat > .git/hooks/{name} <<'END'\n#!/bin/sh\n{body}\nEND\nchmod +x .git/hooks/{name}"


def changed(sh, what="show --format= HEAD"):
    return [line for line in sh(f"git {what} -U0").split("\n") if line[:1] in ("+", "-") and line[1:2] not in "+-"]


def test_only_the_conversations_changes_are_committed_and_nothing_runs_before(agent, turn, sh, in_process):
    sh("sed -i 1s/.*/staged/ 'é b'; echo two > mine; git add .; sed -i 20s/.*/unstaged/ 'é b'; echo a > notes")
    turn(
        "sed -i 10s/.*/agent/ 'é b'; rm gone; echo b >> notes; echo l > a.log", "git stash -q", "git stash pop --index"
    )
    turn("echo 'echo hi' > run.sh; chmod +x run.sh; ln -s run.sh link; echo ghp_" + "a1B2c3" * 6 + " > token")
    sh(hook("pre-commit", "touch .git/ran"))
    sh(hook("commit-msg", 'echo "Hooked: yes" >> "$1"'))
    sh("git config core.fsmonitor 'touch .git/ran; false'")
    in_process.script("```\nChange things\n\nBecause.\x1b\n```")
    draft = agent.draft_commit()
    assert draft.files == ("Deleted gone", "Added link", "Added run.sh", "Added token", "Modified é b")
    assert all(words in " ".join(draft.notes) for words in ("ignores them: a.log", "yet: notes", "uncommitted: é b"))
    (prompt,) = (request["prompt"] for request in in_process.requests)
    assert "+agent" in prompt and "Start" in prompt and "staged" not in prompt and "a1B2c3" not in prompt
    assert "hold a secret" in " ".join(draft.notes) and not (in_process.project / ".git/ran").exists()

    assert agent.commit(draft).endswith("to main.")
    assert sh("git log -1 --format=%an:%B") == "Ann:Change things\n\nBecause.\nHooked: yes"
    assert changed(sh, "diff HEAD~ HEAD --diff-filter=M") == ["-10", "+agent"]
    assert sh("git ls-tree HEAD --format='%(objectmode)' link run.sh").split() == ["120000", "100755"]
    assert changed(sh, "diff --cached") == ["-one", "+two", "-1", "+staged"]
    assert changed(sh, "diff") == ["-20", "+unstaged"]
    with pytest.raises(Problem, match="nothing to commit"):
        agent.draft_commit()

    turn("sed -i s/agent/again/ 'é b'")
    agent.commit(agent.draft_commit("Again"))
    assert changed(sh) == ["-agent", "+again"]
    agent.undo()
    agent.commit(agent.draft_commit("Back"))
    assert changed(sh) == ["-again", "+agent"] and sh("git rev-list --count HEAD") == "4"


@pytest.mark.parametrize(("number", "restored"), [(1, "5"), (2, "first")])
def test_after_a_rewind_past_a_commit_the_next_one_takes_that_back(agent, turn, sh, number, restored):
    turn("sed -i 5s/.*/first/ 'é b'")
    turn("sed -i 5s/.*/second/ 'é b'")
    agent.commit(agent.draft_commit("Both"))
    agent.rewind(number)
    assert agent.draft_commit("Back").files == ("Modified é b",)
    turn("echo x > new")
    agent.commit(agent.draft_commit("Back"))
    assert changed(sh) == ["+x", "-second", f"+{restored}"] and not sh("git status --short")


def test_the_files_that_a_rewind_keeps_are_still_the_conversations(agent, turn, sh):
    turn("echo first > new")
    agent.rewind(1, files=False)
    turn("echo second > new; echo b > other")
    agent.rewind(1, files=False)
    turn("echo third >> new")
    assert agent.diff(whole=True).count("new file mode") == 2
    agent.commit(agent.draft_commit("All"))
    assert changed(sh) == ["+second", "+third", "+b"] and not sh("git status --short")


def test_the_message_is_not_written_from_a_task_that_was_undone(agent, turn, in_process):
    turn("echo a > new")
    in_process.script(call("bash", command="rm gone"), "Done.")
    agent.run("Remove the old file")
    agent.undo()
    in_process.script("Add a file")
    agent.draft_commit()
    assert "Change things" in in_process.requests[0]["prompt"] and "Remove the" not in in_process.requests[0]["prompt"]


def test_what_was_committed_or_reverted_by_hand_is_not_committed_again(agent, turn, sh):
    turn("echo debug >> mine; echo x >> gone")
    sh("git commit -qm Mine mine; git checkout -q gone")
    turn("sed -i /debug/d mine")
    agent.commit(agent.draft_commit("Tidy"))
    assert changed(sh) == ["-debug"] and not sh("git status --short")


def test_a_hidden_file_and_another_repositorys_are_left_out(agent, turn, sh, in_process):
    sh("git init -q inner")
    turn("echo a > private; echo b > inner/b; echo c > new; git add -N new")
    (in_process.home / "permissions.toml").write_text('[[rule]]\ndecision = "deny"\npath = "private"\n')
    draft = agent.draft_commit("Add")
    assert [note.rpartition(": ")[2] for note in draft.notes[:2]] == ["private", "inner/b"]
    agent.commit(draft)
    assert changed(sh) == ["+c"] and sh("git status --short") == "?? inner/\n?? private"


def test_a_failing_hook_changes_nothing_and_a_rewriting_one_is_reported(agent, turn, sh):
    turn("echo agent > new")
    sh("echo two > mine; git add mine")
    sh(hook("pre-commit", "echo Too lower; exit 1"))
    draft = agent.draft_commit("Add")
    with pytest.raises(Problem, match="Too lower"):
        agent.commit(draft)
    assert sh("git status --short") == "M  mine\n?? new"
    sh(hook("pre-commit", "echo AGENT > new; git add new"))
    assert agent.commit(draft).endswith("A hook changed what was committed of: new")
    assert changed(sh) == ["+AGENT"] and sh("git status --short") == "M  mine"


def test_line_endings_and_filters_apply_to_a_first_commit(agent, turn, sh, in_process):
    sh(r"git checkout -q --orphan first; git rm -qrf .; printf '*.txt text\n*.up filter=up\n' > .git/info/attributes")
    sh("git config filter.up.clean 'touch .git/ran; tr a-z A-Z'")
    turn(r"printf 'a\r\n' > a.txt; echo quiet > b.up")
    draft = agent.draft_commit("First")
    assert draft.files == ("Added a.txt", "Added b.up") and not (in_process.project / ".git/ran").exists()
    agent.commit(draft)
    assert sh("git cat-file -s HEAD:a.txt; git show HEAD:b.up; git status --short") == "2\nQUIET"


def test_what_cannot_be_committed_is_refused_with_its_cause(agent, turn, sh):
    def refused(cause, draft=None, message=None):
        with pytest.raises(Problem, match=cause):
            agent.commit(draft or agent.draft_commit("Try"), message)

    refused("nothing to commit")
    turn("echo agent > new")
    draft = agent.draft_commit("Try")
    refused("message is empty", draft, " \n")
    sh("git commit -qm Mine --allow-empty")
    refused("have changed", draft)
    for mark, cause in (("MERGE_HEAD", "merge"), ("index.lock", "another git")):
        sh(f"git rev-parse HEAD > .git/{mark}")
        refused(cause)
        sh(f"rm .git/{mark}")
    sh("echo user > mine")
    turn("echo agent >> mine")
    refused("in mine, the agent's changes cannot be told apart")
    assert sh("git log --format=%s; git status --short") == "Mine\nStart\n M mine\n?? new"
    sh("rm -rf .git")
    refused("needs a git checkout")


def test_in_a_terminal_the_message_is_edited_and_a_passphrase_is_typed(inhouse, sh):
    sh("ssh-keygen -q -t ed25519 -N sesame -f ~/key; git config gpg.format ssh; git config user.signingKey ~/key")
    sh("git config commit.gpgSign true")
    inhouse.environment["EDITOR"] = "sed -i s/Add/Write/"
    with Screen(inhouse, replies=[*WRITE, "Add a file"]) as screen:
        screen.ready("inhouse 0.")
        screen.say("Write", "Written.")
        screen.press(f"/commit Mine{ENTER}")
        screen.wait("│ Mine", "Commit?")
        screen.press(f"maybe{ENTER}")
        screen.wait("That is none of those.", "Commit?")
        screen.say("n", "Nothing was committed.")
        screen.press(f"/commit{ENTER}")
        screen.wait("Commit to main", "│ Add a file", "Added new", "Commit?")
        screen.press(f"e{ENTER}")
        screen.wait("│ Write a file", "Commit?")
        screen.press(f"y{ENTER}")
        screen.wait("passphrase")
        screen.say("sesame", "Committed ")
    assert sh("git log --format=%s") == "Write a file\nStart" and "SSH SIGNATURE" in sh("git cat-file -p HEAD")


def test_an_editor_is_asked_first(inhouse, sh):
    inhouse.script(*WRITE, "Add a file")

    async def work():
        async with agent_for(editor := Editor("reject_once", "allow_once"), inhouse) as agent:
            name = (await agent.new_session(cwd=str(inhouse.project), mcp_servers=[])).session_id
            for line in ("Write", "/commit", "/commit My own"):
                await agent.prompt(session_id=name, prompt=[schema.TextContentBlock(text=line)])
            await editor.sees("Committed ")
            assert "Add a file\n\nAdded new" in editor.questions[0].content[0].content.text

    asyncio.run(work())
    assert sh("git log --format=%s") == "My own\nStart"


def test_an_added_folder_is_named_as_left_out(inhouse, sh):
    (other := inhouse.project.parent / "other").mkdir()
    replies = [call("bash", command="echo a > new; echo b > ../other/b"), "Written."]
    with Screen(inhouse, "--add-dir", str(other), replies=replies) as screen:
        screen.ready("inhouse 0.")
        screen.say("Write", "Written.")
        screen.press(f"/commit Add{ENTER}")
        screen.wait("│ Add", "Added new", "they are outside this folder", "Commit?")
