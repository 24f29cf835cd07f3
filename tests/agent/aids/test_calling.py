"""Each aid to calling tools, by itself, through the whole command."""

import subprocess

import pytest

from inhouse.agent.events import Checked, Discarded, ToolFinished
from tests.scripted import small_call

pytestmark = pytest.mark.small_model
CODE = "def double(n):\n    return n + 2\n"
FIX = small_call("edit", path="calc.py", old="n + 2", new="n * 2")
CHECK = ("--check", "grep -qF 'n * 2' calc.py")


@pytest.fixture(autouse=True)
def code(inhouse):
    (inhouse.project / "calc.py").write_text(CODE)
    return inhouse.project / "calc.py"


def test_without_aids_the_model_sees_only_the_task(inhouse):
    run = inhouse("run", "Fix double.", *CHECK, aids="none", replies=[FIX, "Done."])
    assert "n + 2" not in run.prompts[0]
    assert run.prompts[0].count("<|im_start|>user") == len(run.of(Checked)) == 1


def test_brief_and_examples_come_before_the_task(inhouse):
    run = inhouse(
        "run", "Fix double.", "--check", "echo Wrong; false", aids="brief,examples", attempts=1, replies=["No."] * 2
    )
    places = [run.prompts[0].rindex(part) for part in ("</tool_call><|im_end|>", CODE, "Wrong\n", "Fix double.")]
    assert places == sorted(places)


@pytest.mark.parametrize(
    "harmful",
    [small_call("edit", path="calc.py", old="n + 2", new="(n"), small_call("write", path="calc.py", content="pass\n")],
    ids=["broken syntax", "most of it lost"],
)
def test_steer_discards_a_harmful_write(inhouse, code, harmful):
    run = inhouse("run", "Fix it.", aids="steer", replies=[harmful, FIX, "Done."])
    assert len(run.of(Discarded)) == 1
    assert code.read_text() == CODE.replace("+", "*")


def test_steer_requires_a_call_for_a_chore_and_withholds_writing_for_a_question(inhouse):
    chore = inhouse("run", "Could you fix it?", aids="steer", replies=[FIX, "Done."]).requests[0]
    question = inhouse("run", "What does it do?", aids="steer", replies=["It doubles."]).requests[0]
    assert [("edit" in r["grammar"], r.get("grammar_lazy", False)) for r in (chore, question)] == [
        (True, False),
        (False, True),
    ]


def test_steer_asks_for_the_answer_when_the_model_repeats_its_work(inhouse):
    run = inhouse("run", "Fix it.", aids="steer", replies=[FIX, FIX, "Done."])
    assert (run.status, len(run.of(ToolFinished))) == (0, 1)
    assert "edit" not in run.requests[-1]["grammar"]


def test_stop_on_pass_trusts_only_a_check_that_failed_at_first(inhouse):
    assert inhouse("run", "Fix it.", *CHECK, aids="stop-on-pass", replies=[FIX]).status == 0
    more = [small_call("write", path=name, content="") for name in "ab"]
    run = inhouse("run", "Add two files.", *CHECK, aids="stop-on-pass", replies=[*more, "Done."])
    assert [change.path for change in run.end.changes] == ["a", "b"]


def test_steer_starts_work_on_a_whole_file_with_the_one_tool_for_it(inhouse):
    made = inhouse(
        "run", "Create new.txt.", aids="steer", replies=[small_call("write", path="new.txt", content=""), "Done."]
    )
    gone = inhouse(
        "run", "Delete calc.py.", aids="steer,brief", replies=[small_call("bash", command="rm calc.py"), "Done."]
    )
    assert [change.kind for run in (made, gone) for change in run.end.changes] == ["added", "deleted"]
    assert "new.txt" in made.requests[0]["grammar"]
    assert ["edit" in request["grammar"] for request in (*made.requests, *gone.requests)] == [False, True] * 2
    assert CODE not in gone.prompts[0]


def test_answer_shows_the_file_instead_of_the_tools_unless_it_is_long(inhouse, code):
    short = inhouse("run", "What does double do?", aids="answer", replies=["It adds two."])
    code.write_text(CODE + "# More.\n" * 200)
    long = inhouse("run", "What does calc.py do?", aids="answer", replies=["It adds two."])
    assert short.end.answer == "It adds two."
    assert [(CODE in run.prompts[0], "<tools>" in run.prompts[0]) for run in (short, long)] == [
        (True, False),
        (False, True),
    ]


def test_steer_keeps_a_name_with_spaces_whole(inhouse, code):
    (inhouse.project / "old calc.py").touch()
    replies = [small_call("bash", command=f"rm {name}") for name in ("calc.py", "old calc.py", "'old calc.py'")]
    run = inhouse("run", "Delete old calc.py", aids="steer", replies=[*replies, "Done."])
    assert [(change.kind, change.path) for change in run.end.changes] == [("deleted", "old calc.py")]
    assert "Delete 'old calc.py'" in run.prompts[0]


def test_no_other_file_stands_in_for_a_missing_one(inhouse, code):
    run = inhouse("run", "Fix double in maths.py.", aids="steer,brief,rewrite", attempts=1, replies=[FIX] * 12)
    assert (run.status, code.read_text()) == (1, CODE)
    assert CODE not in run.prompts[0]


def test_answer_asks_about_piped_text_without_tools(inhouse):
    run = inhouse("run", "Review this\n\n```\n+++ a.py\n+x = 1\n```", aids="answer", replies=["It sets x."])
    assert run.end.answer == "It sets x." and "tool" not in run.prompts[0] and "+x = 1" in run.prompts[0]


def test_steer_takes_no_done_for_a_command_that_changed_nothing(inhouse, code):
    miss, hit = (small_call("bash", command=f"sed -i s/{name}/twice/ calc.py") for name in ("twice", "double"))
    task = "Rename the function double to twice."
    run = inhouse("run", task, aids="steer", attempts=2, replies=[miss, "Done.", hit, "Done."])
    assert (run.status, run.end.attempts, code.read_text()) == (0, 2, CODE.replace("double", "twice"))


def test_steer_does_not_guess_again_at_what_to_delete(inhouse):
    run = inhouse(
        "run", "Delete calc.py.", aids="steer", attempts=2, replies=[small_call("bash", command="rm x"), "Done."]
    )
    assert (run.status, run.end.attempts) == (1, 1)


def test_steer_does_not_press_on_after_a_refusal(inhouse):
    (rules := inhouse.project / ".inhouse").mkdir()
    (rules / "permissions.toml").write_text('[[rule]]\ncommand = "sed *"\ndecision = "deny"\n')
    replies = [small_call("bash", command="sed -i s/double/twice/ calc.py"), "I may not."]
    run = inhouse("run", "Rename the function double to twice.", aids="steer", attempts=2, replies=replies)
    assert (run.end.attempts, run.end.answer, run.end.changes) == (1, "I may not.", ())


@pytest.mark.parametrize(
    ("task", "command"), [("Delete out/a.o.", "rm out/a.o"), ("Make calc.py executable.", "chmod +x calc.py")]
)
def test_steer_sees_a_change_to_a_mode_or_to_what_git_ignores(inhouse, task, command):
    subprocess.run(["git", "init", "-q", inhouse.project], check=True)
    (inhouse.project / ".gitignore").write_text("out/\n")
    (inhouse.project / "out").mkdir()
    (inhouse.project / "out/a.o").touch()
    assert inhouse("run", task, aids="steer", replies=[small_call("bash", command=command), "Done."]).status == 0


@pytest.mark.parametrize(("question", "has_tools"), [("What does f_70 return?", False), ("What returns 490?", True)])
def test_answer_needs_of_a_long_file_only_the_definition_that_is_asked_about(inhouse, code, question, has_tools):
    code.write_text("".join(f"def f_{n}():\n    return {n * 7}\n\n\n" for n in range(200)))
    run = inhouse("run", question, aids="answer", replies=["That."])
    assert ("<tools>" in run.prompts[0], "return 490" in run.prompts[0]) == (has_tools, not has_tools)


@pytest.mark.parametrize(("text", "has_tools"), [("MAX_JOBS = 4\n", False), ("jobs = 1\njobs = 2\n", True)])
def test_answer_takes_an_amount_that_is_stated_and_leaves_counting_to_the_tools(inhouse, code, text, has_tools):
    code.write_text(text)
    run = inhouse("run", f"How many jobs are in {code.name}?", aids="answer", replies=["That."])
    assert ("<tools>" in run.prompts[0]) == has_tools
