"""A reply is held against the record: words alone get no task done."""

import shlex

import pytest

from inhouse.agent.events import Noticed
from tests.scripted import call

EDIT = call("edit", path="limits.toml", old="2", new="4")
MISS = call("edit", path="limits.toml", old="threads", new="4")


@pytest.fixture(autouse=True)
def files(inhouse):
    (inhouse.project / "limits.toml").write_text("workers = 2\n")
    (inhouse.project / "notes.md").write_text("Two of them.\n")


def test_a_change_that_was_only_claimed_must_be_made_with_a_call(inhouse):
    inhouse.answers_aside({"goal": "change_files"}, {"status": "done"})
    run = inhouse("run", "Setze 4 in limits.toml.", replies=["Erledigt.", EDIT, "Erledigt."])
    assert run.status == 0
    assert (inhouse.project / "limits.toml").read_text() == "workers = 4\n"
    assert [bool(request.get("grammar_lazy")) for request in run.requests] == [True, False, True]
    assert len(inhouse.asides) == 1
    assert "for the record" not in run.prompts[-1]


@pytest.mark.parametrize("task", ["Use 4 workers.", "Fix the login", "Can you add a logout button?"])
def test_a_model_that_insists_without_a_change_is_not_done(inhouse, task):
    inhouse.answers_aside({"goal": "change_files"}, {"status": "done"})
    look = call("bash", command="true")
    run = inhouse("run", task, replies=["Done.", MISS, "Done.", look, "Done."])
    assert (run.status, run.end.answer) == (1, "Done.")
    assert "no file has changed" in run.out


def test_a_model_that_has_looked_and_says_that_it_cannot_is_not_pressed(inhouse):
    inhouse.answers_aside({"goal": "change_files"}, {"status": "unable"})
    run = inhouse("run", "Use 4 in absent.toml.", replies=[call("read", path="absent.toml"), "There is no such file."])
    assert (run.status, run.of(Noticed)) == (1, [])
    assert "There is no such file." in run.out


@pytest.mark.parametrize(("goal", "task"), [("run_command", "Run ls -1"), ("get_answer", "Is port 80 open here?")])
def test_a_command_must_be_run_and_a_question_looked_into(inhouse, goal, task):
    inhouse.answers_aside({"goal": goal})
    run = inhouse("run", task, replies=["Yes.", call("bash", command="true"), "No."])
    assert (run.status, run.end.answer) == (0, "No.")


def test_a_question_about_a_file_that_came_with_it_is_answered_at_once(inhouse):
    inhouse.answers_aside({"goal": "get_answer"})
    assert inhouse("run", "What does limits.toml set?", replies=["limits.toml sets 2 workers."]).status == 0


@pytest.mark.parametrize("replies", [["Hello!"], [EDIT, "I changed limits.toml."]], ids=["greeting", "real change"])
def test_no_statement_is_asked_for_without_a_doubt(inhouse, replies):
    inhouse.answers_aside({"goal": "change_files"}, {"status": "done"})
    assert inhouse("run", "Hi there!", replies=replies).status == 0
    assert inhouse.asides == []


@pytest.mark.parametrize(("claimed", "status"), [(["limits.toml"], 0), (["./limits.toml", "notes.md"], 1)])
def test_each_file_that_is_said_to_have_changed_must_have(inhouse, claimed, status):
    inhouse.answers_aside({"files": claimed})
    run = inhouse("run", "Use 4.", replies=[EDIT, *["See limits.toml and notes.md."] * 3])
    assert run.status == status
    assert ("claims a change to notes.md" in run.out) == bool(status)


@pytest.mark.parametrize(
    ("task", "first", "is_doubted"),
    [
        ("Use 4 workers.", ["I have updated the setting."], True),
        ("Setze 4.", ["limits.toml ist geändert."], True),
        ("Use 4 workers.", [MISS, "Done."], True),
        ("What is in limits.toml?", ["In limits.toml, workers was set to 2."], False),
        ("Explain HTTP/2.", ["It is a protocol."], False),
    ],
)
def test_without_a_statement_the_reply_itself_is_judged(inhouse, task, first, is_doubted):
    inhouse.answers_aside()
    run = inhouse("run", task, replies=[*first, EDIT, "Done."])
    assert (run.status, bool(run.end.changes)) == (0, is_doubted)


@pytest.mark.parametrize("check", [(), ("--check", "true")])
@pytest.mark.parametrize(
    "reply", ["I couldn't.", "Die zweite Hälfte fehlt.", "The other half needs a key that I lack, so it is left."]
)
def test_a_model_that_gives_up_after_a_change_is_not_done(inhouse, reply, check):
    inhouse.answers_aside({"status": "unable"})
    run = inhouse("run", "Use 4 workers, and deploy.", *check, "--attempts", "1", replies=[EDIT, reply])
    assert (run.status, run.end.reason) == (1, "The model says that it could not do the task.")


def test_a_call_that_is_only_announced_after_a_change_must_be_made(inhouse):
    inhouse.answers_aside({"status": "in_progress"})
    announced = "Now I will call edit on the notes, to bring them into line."
    notes = call("edit", path="notes.md", old="Two", new="Four")
    run = inhouse("run", "Use 4, and say so.", replies=[EDIT, announced, notes, "Done."])
    assert (run.status, len(run.end.changes)) == (0, 2)


@pytest.mark.parametrize(
    ("path", "before", "after", "status"),
    [
        ("cli.py", "print(1)\n", "print(2\n", 1),
        ("cli.py", None, "if True:\nprint(2)\n", 1),
        ("ci.yaml", "a: 1\n", "a: [2\n", 1),
        ("cli.py", "print(1\n", "print(2\n", 0),
        ("cli.py", "Id = int\n", "type Id = int\n", 0),
        ("tests/bad.json", "{}", "{", 0),
        ("settings.json", None, "// Comments.\n{}", 0),
    ],
)
def test_a_new_syntax_error_that_no_test_meets_is_not_done(inhouse, path, before, after, status):
    file = inhouse.project / path
    file.parent.mkdir(exist_ok=True)
    if before:
        file.write_text(before)
    write = call("bash", command=f"printf %s {shlex.quote(after)} > {path}")
    run = inhouse("run", "Change it.", replies=[write, *["Done."] * 3])
    assert (run.status, f"leave a syntax error in {path}" in run.out) == (status, bool(status))


@pytest.mark.parametrize(("name", "status"), [(".gitignore", 1), ("docs/limits.md", 1), ("/tmp/scratch.txt", 0)])
def test_a_file_that_is_said_to_be_new_must_have_been_made(inhouse, name, status):
    inhouse.answers_aside({"files": ["limits.toml", name]})
    run = inhouse("run", "Use 4.", replies=[EDIT, *[f"I also added {name}."] * 3])
    assert (run.status, f"claims a change to {name}" in run.out) == (status, bool(status))
