import json

import pytest

from inhouse.agent.events import Answered, Asked, Finished, Nested, Replied, ToolFinished
from inhouse.agent.run.limits import total_usage
from tests.agent.extensions.test_hooks import OWN, hooks
from tests.scripted import call
from tests.trees import commit_all

LINES = "one\n2\n3\n4\nfive\n"


def task(agent, prompt="Look"):
    return call("task", agent=agent, prompt=prompt)


def offered(request):
    listed = request["prompt"].partition("<tools>\n")[2].partition("</tools>")[0]
    return [json.loads(line)["function"]["name"] for line in listed.splitlines()]


def test_the_explorer_starts_afresh_only_reads_and_returns_only_its_report(say, put):
    put({"a": "needle", "AGENTS.md": "Be brief."})
    replies = call("write", path="b", content="b"), task("Explore"), call("read", path="a"), "Found.", "Done."
    run = say("Secret plan", *replies)
    assert (
        offered(run.requests[2]) == ["read", "search", "glob", "bash", "recall", "find"]
        and "Secret plan" not in run.prompts[2]
        and "Be brief." in run.prompts[2]
    )
    assert run.outputs[1] == "Found." and "needle" not in run.prompts[4] and run.prompts[4].startswith(run.prompts[1])
    assert [change.path for change in run.end.changes] == ["b"]
    assert run.end.usage == total_usage(run.of(Replied) + run.inner(Replied))


@pytest.mark.parametrize("in_git", [True, False])
def test_a_writer_gets_a_worktree_of_the_files_as_they_are_and_undo_covers_its_work(say, put, in_process, in_git):
    put({"a": "old", "gone": "", ".gitignore": "node_modules\n", "node_modules/m": "lent", "x/run": ""})
    project = in_process.project
    if in_git:
        commit_all(project)
    put({"a": LINES})
    (project / "gone").unlink()

    async def meanwhile(_):
        assert not (project / "new").exists()
        put({"a": LINES.replace("five", "5")})
        return Answered("yes")

    (in_process.home / "permissions.toml").write_text('[[rule]]\ntool = "edit"\ndecision = "ask"\n')
    work = call("bash", command="ls; cat node_modules/m; git status -s 2>/dev/null; mkdir new; echo n > new/f; rm -r x")
    run = say(
        "Go",
        task("general"),
        work,
        call("edit", path="a", old="one", new="1"),
        "Did.",
        "Done.",
        ask=meanwhile,
    )
    assert run.inner(ToolFinished)[0].output == "a\nnode_modules\nx\nlent" + " M a\n D gone" * in_git
    assert (project / "a").read_text() == "1\n2\n3\n4\n5\n" and run.of(ToolFinished)[0].changed == (
        "a",
        "new/f",
        "x/run",
    )
    assert not list(in_process.home.glob("worktrees/*/*")) and not list(project.glob(".git/worktrees/*"))
    assert in_process("undo").status == 0
    assert (
        (project / "a").read_text() == LINES.replace("five", "5")
        and (project / "x/run").exists()
        and not (project / "new").exists()
    )


def test_work_that_conflicts_is_reported_and_not_made(say, put, in_process):
    async def meanwhile(_):
        put({"a": "mine\n"})
        return Answered("yes")

    put({"a": "old\n"})
    (in_process.home / "permissions.toml").write_text('[[rule]]\ntool = "bash"\ndecision = "ask"\n')
    run = say("Go", task("general"), call("bash", command="echo its | tee a b"), "Did.", "Done.", ask=meanwhile)
    assert "others changed a" in run.outputs[0] and "+its" in run.outputs[0] and run.of(ToolFinished)[0].error
    assert (in_process.project / "a").read_text() == "mine\n" and not (in_process.project / "b").exists()


def test_what_is_denied_is_denied_to_a_sub_agent_too(say, put, in_process):
    rules = '[[rule]]\ncommand = "rm"\ndecision = "deny"\n[[rule]]\npath = "/docs/locked"\ndecision = "deny"\n'
    put(
        {
            ".inhouse/permissions.toml": rules,
            "keep": "",
            ".env": "KEY=hunter2",
            OWN: hooks(PreToolUse=[("Edit", "exit 2")]),
        }
    )
    calls = [
        call("bash", command="rm keep"),
        call("write", path="docs/locked", content="x"),
        call("read", path=".env"),
        call("edit", path="keep", old="", new="x"),
        call("script", code="bash('rm keep')"),
        call("bash", command=f"mkdir docs .claude; touch docs/locked .claude/x; cat .env {in_process.project}/.env"),
    ]
    run = say("Go", task("general"), *calls, "Tried.", "Done.", yes=True)
    assert [result.error for result in run.inner(ToolFinished)] == [True] * 6 and "hunter2" not in run.prompts[-2]
    assert all(
        f"[{name} was removed again" in run.inner(ToolFinished)[-1].output for name in (".claude", "docs/locked")
    )
    assert [change.path for change in run.end.changes] == ["docs/"]


def test_depth_number_and_budget_are_capped(say, put):
    put(
        {
            "~/.claude/agents/boss.md": "---\ndescription: Leads.\ntools: Read, Task\n---\nLead.",
            ".claude/agents/bad.md": "Hi",
        }
    )
    replies = task("boss"), task("boss", "Deeper"), "Low.", "High.", task("explore"), task("nobody"), "Done."
    run = say("Go", *replies, max_depth=2, max_subagents=2)
    assert [offered(request) for request in run.requests[1:3]] == [
        ["read", "task"],
        ["read"],
    ] and "Lead." in run.prompts[1]
    assert run.outputs[0] == "High." and "only 2 sub-agents" in run.outputs[1] and "- boss: Leads." in run.outputs[2]
    assert run.err.count("bad.md is left out") == 1
    looks = [call("search", pattern=str(number)) for number in range(5)]
    run = say("Go", task("explore"), *looks, max_steps=6)
    assert len(run.inner(Replied)) == 2 and "share of the budget" in run.outputs[0]
    assert (run.end.outcome, len(run.of(Replied))) == ("limit", 4)


def test_before_a_plan_is_approved_no_sub_agent_writes(say):
    run = say("Go", task("general"), "Seen.", "1. Plan.", plan=True)
    assert (
        offered(run.requests[1]) == ["read", "search", "glob", "bash", "todo", "recall", "find"]
        and run.of(Asked)[0].kind == "plan"
    )


def test_a_run_that_was_interrupted_in_a_sub_agent_is_resumed(say, in_process):
    def has_written(event):
        return isinstance(event, Nested) and isinstance(event.event, ToolFinished)

    run = say("Go", task("general"), call("write", path="a", content="a"), "Did.", until=has_written)
    assert [end.outcome for end in (*run.inner(Finished), run.end)] == ["interrupted"] * 2
    assert [change.path for change in run.end.changes] == ["a"] and (in_process.project / "a").read_text() == "a"
    assert not list(in_process.home.glob("worktrees/*/*"))
    run = say(None, "Done.")
    assert "interrupted" in run.outputs[0] and run.end.outcome == "done"
