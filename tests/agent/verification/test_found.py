"""With no check given, the project's own tests decide."""

import pytest

from tests.agent.verification.projects import BREAK, FIX, PYTEST, PYTHON, working

NOTE = "echo MIT > LICENSE"


def test_a_broken_test_goes_back_to_the_model(turn):
    run = turn(working(PYTEST), "Add a discount.").do(BREAK)
    assert not run.is_done()
    assert "did not fail before your changes: tests.test_prices.test_sum" in run.told
    assert run.do(f"{FIX}; {NOTE}").is_done()
    assert run.summary == "The project's tests pass: python3 -m pytest (2 tests)."


def test_a_long_list_of_broken_tests_is_cut_short(turn):
    test = (
        "import pytest\nfrom prices import total\n\n"
        "@pytest.mark.parametrize('text', [str(number) + 'x' * 2000 for number in range(25)])\n"
        "def test_text(text):\n    assert total(2, 3) == 5\n"
    )
    run = turn({**working(PYTEST), "tests/test_prices.py": test}, "Add a discount.").do(BREAK)
    assert not run.is_done()
    named = run.told.partition("did not fail before your changes: ")[2]
    assert named.count("test_text[") == 20 and named.endswith("... and 5 more")
    assert len(run.summary) < 5000


def test_a_test_that_already_failed_is_named_and_blocks_nothing(turn):
    run = turn(PYTHON, "Add a LICENSE file.").do(NOTE)
    assert run.is_done()
    assert run.summary.endswith("Failing, as before the run: test_prices.Prices.test_sum.")
    assert not run.do("echo 'def total(a, b): return 7' > prices.py").is_done()
    assert run.summary.endswith("did not have before: test_prices.Prices.test_zero.")


@pytest.mark.parametrize(
    ("task", "work", "reading"),
    [
        ("Die Tests schlagen fehl.", "true", None),
        ("There is a regression somewhere.", NOTE, None),
        ("It no longer works, so hunt the cause.", "echo Hunt the cause | tee NOTES; echo '# Hunt' >> prices.py", None),
        ("Etwas stimmt nicht.", NOTE, ["about_failing_tests"]),
    ],
)
def test_tests_that_the_task_is_about_must_pass(turn, task, work, reading):
    run = turn(PYTHON, task, reading=reading).do(work)
    assert not run.is_done()
    assert run.do(FIX).is_done()


def test_a_fault_that_the_task_places_elsewhere_leaves_old_failures_alone(turn):
    files = {**PYTHON, "text.py": "def make_greeting():\n    return 'Helo'\n"}
    assert turn(files, "Greetings are spelt wrong.").do("sed -i s/Helo/Hello/ text.py").is_done()


@pytest.mark.parametrize(("task", "is_done"), [("Have total add one more.", True), ("Fix the tests.", False)])
def test_tests_may_follow_a_wanted_change_although_one_of_them_failed_before(turn, task, is_done):
    work = "sed -i 's/a - b/a + b + 1/' prices.py; sed -i 's/, 5)/, 6)/; s/), 0)/), 1)/' test_prices.py"
    assert turn(PYTHON, task).do(work).is_done() == is_done


def test_an_old_failure_may_not_be_written_into_its_test(turn):
    assert not turn(PYTHON, "See to total().").do("echo >> prices.py; sed -i 's/, 5)/, -1)/' test_prices.py").is_done()


def test_a_question_runs_no_test(turn):
    run = turn(PYTHON, "Why does test_sum fail?").do("cat prices.py")
    assert run.is_done()
    assert run.runs_in_workspace == 0


def test_a_found_check_leaves_nothing_behind(turn):
    litter = "test:\n\techo x >> prices.py; touch .coverage; mkdir -p out/a; touch out/CACHEDIR.TAG out/a/b\n"
    run = turn({**PYTHON, "Makefile": litter}, "Add a LICENSE file.").do(NOTE)
    assert run.is_done() and run.runs_in_workspace == 1
    assert [change.path for change in run.changes.report()] == ["LICENSE"]
    assert (run.root / "prices.py").read_text() == PYTHON["prices.py"]
    assert {path.name for path in run.root.iterdir()} == {"LICENSE", "Makefile", "ci", "prices.py", "test_prices.py"}


def test_one_turn_s_result_is_the_next_one_s_baseline(turn, monkeypatch):
    assert turn(PYTHON, "Add a LICENSE file.").do(NOTE).is_done()
    monkeypatch.setattr("inhouse.agent.verification.runner.ScratchCopy", None)
    assert turn({}, "Add notes.").do("touch NOTES").is_done()


def test_a_command_that_cannot_run_here_gives_way_to_the_language_s_own(turn):
    run = turn({**working(PYTHON), "Makefile": "test:\n\tno-such-runner\n"}, "Add a discount.").do(BREAK)
    assert not run.is_done()
    assert "python3 -m unittest" in run.summary


def test_of_a_slow_suite_the_nearest_tests_are_run(turn):
    files = {**working(PYTHON), "test_slow.py": "import time\ntime.sleep(600)\n"}
    run = turn(files, "Add a discount.", too_slow={"make test"}).do(BREAK)
    assert not run.is_done()
    assert run.do(f"{FIX}; echo >> prices.py").is_done()
    assert "unittest test_prices.py (2 tests). Only the tests nearest to the change were run" in run.summary


def test_a_suite_that_outlasts_the_budget_is_reported_as_not_run(turn):
    run = turn({"Makefile": "test:\n\tsleep 600\n"}, "Add a LICENSE file.", budget=0.2).do(NOTE)
    assert run.is_done()
    assert "takes over 0.2 seconds" in run.summary


def test_without_a_budget_no_test_is_run(turn):
    run = turn(working(PYTHON), "Add a discount.", budget=0).do(BREAK)
    assert run.is_done()
    assert run.runs_in_workspace == 0


@pytest.mark.parametrize("trusted", [False, True])
def test_a_sandbox_with_gaps_runs_the_project_s_tests_only_with_trust(turn, monkeypatch, trusted):
    run = turn(working(PYTHON), "Add a LICENSE file.", trusted=trusted).do(NOTE)
    monkeypatch.setattr("inhouse.agent.sandbox.tiers.base.Tier.protects_workspace", False)
    assert run.is_done()
    assert (run.runs_in_workspace, "inhouse trust" in run.summary) == (int(trusted), not trusted)
