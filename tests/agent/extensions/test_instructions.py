import pytest

from inhouse.agent.context import prompts
from inhouse.agent.events import Instructed
from tests.scripted import call, small_call


def test_they_come_from_the_user_and_the_top_down_and_a_folders_when_it_is_entered(say, put, in_process):
    put({"~/.claude/CLAUDE.md": "Mine.", ".git/HEAD": "", "AGENTS.md": "\ufeffTop.\r\n", "CLAUDE.md": "Shadowed."})
    put(
        {
            "é b/CLAUDE.md": "Here, and @style.md but not `@no.md`.",
            "é b/style.md": "Tabs. @CLAUDE.md",
            "é b/no.md": "No.",
        }
    )
    put({"é b/db/AGENTS.md": "No SQL.", "é b/db/x/a": "a", "é b/ui/AGENTS.md": "No CSS."})
    in_process.project /= "é b"
    run = say("Look", call("read", path="db/x/a"), call("bash", command="ls db"), "Done.")
    given = [event.files for event in run.of(Instructed)]
    assert given == [("~/.claude/CLAUDE.md", "../AGENTS.md", "CLAUDE.md", "style.md"), ("db/AGENTS.md",)]
    first, last = run.prompts[0], run.prompts[-1]
    assert f"{prompts.SYSTEM}\n\nInstructions from ~/.claude/CLAUDE.md:\nMine.\n\n" in first and ":\nTop.\n\n" in first
    assert "No SQL." not in first and last.count("No SQL.") == 1 and last.startswith(first)
    assert not any(text in last for text in ("Shadowed.", "No CSS.", "No."))


@pytest.mark.parametrize(
    ("task", "reply"),
    [
        ("What is the port in db/a.ini?", "1"),
        ("Set the port to 2 in db/a.ini", "```ini\nport = 2\n```"),
        ("Look at db/a.ini", ""),
    ],
)
@pytest.mark.small_model
def test_they_reach_a_small_model_next_to_the_task_with_every_tactic(say, put, task, reply):
    put({"AGENTS.md": "Mind the port.", "db/AGENTS.md": "No SQL.", "db/a.ini": "port = 1\n"})
    replies = [reply] if reply else [small_call("read", path="db/a.ini"), "Done."]
    run = say(task, *replies, aids="answer,brief,rewrite,steer,examples")
    question = run.prompts[0].rpartition("<|im_start|>user")[2]
    assert question.count("Mind the port.") == question.count("No SQL.") == run.prompts[-1].count("No SQL.") == 1


def test_bad_files_are_each_named_once_and_the_run_goes_on(say, put, in_process):
    put({"AGENTS.md": "Rule one.\n" * 200_000, "~/secret": "hunter2", ".env": "KEY=hunter3", "c/AGENTS.md": b"\0\1"})
    for folder, target in {"a": in_process.user / "secret", "b": in_process.project / ".env"}.items():
        (in_process.project / folder).mkdir()
        (in_process.project / folder / "AGENTS.md").symlink_to(target)
    run = say("Look", *(call("read", path=path) for path in ("a", "b", "c", "c/")), "Done.", instruction_tokens=2000)
    assert run.end.outcome == "done" and "hunter" not in run.prompts[-1] and "Rule one.\n[The rest" in run.prompts[0]
    for part in (
        "AGENTS.md is too long",
        "a/AGENTS.md are left out: it leads out",
        "b/AGENTS.md are",
        "c/AGENTS.md are",
    ):
        assert run.err.count(part) == 1


@pytest.mark.settings(memory=False, extras="none")
def test_switched_off_they_leave_the_prompt_as_it_is_without_them(say, put):
    """Memory would recall the first run, and the map would list the new files."""
    bare = say("Hello", "Hi.").prompts
    put({"AGENTS.md": "Rule.", ".agents/skills/a/SKILL.md": "---\ndescription: A\n---\n"})
    assert say("Hello", "Hi.", extensions="none").prompts == bare
    assert all(word not in bare[0] for word in ('"task"', '"script"', '"skill"'))


def test_each_file_that_is_not_utf_8_is_named_and_read_as_well_as_can_be(say, put):
    front = "---\ndescription: Für alle\n---\nText"
    put({"AGENTS.md": "See @wide.md\nNot the Büro.".encode("cp1252"), "wide.md": "Größe".encode("utf-16")})
    put({".agents/skills/a/SKILL.md": front.encode("cp1252"), ".agents/agents/b.md": front.encode("cp1252")})
    put({"CLAUDE.local.md": "Bare".encode("utf-16-le")})
    run = say("Hello", "Hi.")
    assert all(text in run.prompts[0] for text in ("Not the Büro.", "Größe"))
    for name in ("AGENTS.md", "a/SKILL.md", "agents/b.md"):
        assert run.err.count(f"{name} is not UTF-8, from line 2 on") == 1
    assert "CLAUDE.local.md are left out: it is not UTF-8" in run.err and "wide.md" not in run.err
