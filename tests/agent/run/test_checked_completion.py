"""inhouse, not the model, decides whether a task is done."""

import pytest

from inhouse.agent.events import AttemptStarted, Checked, Finished, ToolFinished
from tests.scripted import IDLING, INSISTING, call, small_call
from tests.trees import commit_all, git

CHECK = "grep -qx right value.txt || { echo found $(cat value.txt) instead; exit 1; }"
FIX = call("edit", path="value.txt", old="wrong", new="right")


@pytest.fixture(autouse=True)
def value(inhouse):
    file = inhouse.project / "value.txt"
    file.write_text("wrong\n")
    return file


def test_a_failure_goes_back_to_the_model_until_the_check_passes(inhouse, value):
    run = inhouse("run", "Mend it.", "--check", CHECK, replies=["All is well.", FIX, "Mended."])
    assert (run.status, run.end.outcome, run.end.check) == (0, "done", "passed")
    assert [check.passed for check in run.of(Checked)] == [False, True]
    assert "found wrong instead" in run.prompts[0]
    assert [bool(request.get("grammar_lazy")) for request in run.requests] == [True, False, True]
    assert value.read_text() == "right\n"
    assert all(text in run.out for text in ("Mended.", "Modified value.txt", "check passed"))
    assert "│ -wrong\n  │ +right\n" in run.err


def test_a_change_after_the_model_saw_the_check_pass_counts(inhouse):
    replies = [FIX, call("bash", command=CHECK), call("bash", command="echo broken > value.txt"), *INSISTING]
    run = inhouse("run", "Mend it.", "--check", CHECK, replies=replies)
    assert not run.of(ToolFinished)[1].error
    assert (run.status, run.end.outcome, run.end.check) == (1, "check_failed", "failed")
    assert "Modified value.txt" in run.out
    assert "Not done" in run.out


def test_a_check_that_times_out_has_failed(inhouse):
    check = "trap 'exit 0' TERM; sleep 600"
    run = inhouse("run", "Mend it.", "--check", check, replies=IDLING, check_timeout=0.2)
    assert (run.status, run.end.check, run.of(Checked)[0].status) == (1, "failed", None)
    assert "INHOUSE_CHECK_TIMEOUT" in run.err


def test_the_check_runs_in_the_sandbox(inhouse):
    secret = inhouse.user / "secret"
    secret.touch()
    run = inhouse("run", "Look.", "--check", f"test -e value.txt && test ! -e '{secret}'", replies=["Done."])
    assert (run.status, run.end.check) == (0, "passed")
    assert "No file changed" in run.out


def test_without_a_check_that_is_said_and_a_command_s_changes_are_reported(inhouse):
    (inhouse.project / "old.txt").touch()
    command = "rm old.txt; echo more >> value.txt; mkdir 'a b'; touch 'a b/é.txt'"
    run = inhouse("run", "Tidy up.", replies=[call("bash", command=command), "I changed nothing."])
    assert (run.status, run.end.check) == (0, "unchecked")
    assert all(text in run.out for text in ("unchecked", "Added a b/é.txt", "Deleted old.txt", "Modified value.txt"))


def test_each_attempt_starts_from_the_original_files_and_prompt(inhouse):
    spoil = call("bash", command="echo worse > value.txt; touch litter")
    replies = [spoil, *INSISTING, "It got worse.", FIX, "Done."]
    run = inhouse("run", "Mend it.", "--check", CHECK, "--attempts", "3", replies=replies)
    assert (run.status, run.end.attempts) == (0, 2)
    assert set(run.of(AttemptStarted)[1].restored) == {"litter", "value.txt"}
    assert [file.name for file in inhouse.project.iterdir()] == ["value.txt"]
    notes = "Your notes on earlier attempts, which were undone:\nIt got worse.\n\n"
    assert run.prompts[-2] == run.prompts[0].replace("<|im_start|>user\n", f"<|im_start|>user\n{notes}")
    assert "2 attempts" in run.out


def test_the_last_attempt_s_work_is_kept_and_reported(inhouse, value):
    attempt = [call("edit", path="value.txt", old="wrong", new="nearly"), *INSISTING]
    replies = [*attempt, "A note.", *attempt]
    run = inhouse("run", "Mend it.", "--check", CHECK, replies=replies, attempts=2)
    assert (run.status, run.end.attempts, value.read_text()) == (1, 2, "nearly\n")
    assert "Modified value.txt" in run.out


def test_work_that_passes_is_kept_although_the_model_got_stuck(inhouse):
    replies = [call("write", path="made", content=""), *[call("read", path="made")] * 7]
    run = inhouse("run", "Make it.", "--check", "test -e made", replies=replies, attempts=2)
    assert (run.end.outcome, run.end.check, run.end.attempts) == ("stuck", "passed", 1)
    assert (inhouse.project / "made").exists()


@pytest.mark.small_model
def test_a_write_into_an_unwatched_cache_is_checked_too(inhouse):
    (inhouse.project / "cache").mkdir()
    (inhouse.project / "cache/CACHEDIR.TAG").touch()
    replies = [small_call("write", path="cache/bad", content=""), "Done.", "Done."]
    run = inhouse("run", "Work.", "--check", "test ! -e cache/bad", replies=replies, aids="stop-on-pass", attempts=1)
    assert (run.status, run.end.check) == (1, "failed")


def test_no_further_attempt_is_made_at_the_cost_of_an_only_copy(inhouse):
    (inhouse.project / "big").write_bytes(bytes(2**21))
    (inhouse.home / "permissions.toml").write_text('[[rule]]\ndecision = "allow"\npath = "big"\n')
    replies = [call("bash", command="mv big moved"), *INSISTING, "A note."]
    run = inhouse("run", "Move it.", "--check", "false", replies=replies, attempts=2, undo_file_mib=1)
    assert (run.status, run.end.attempts, (inhouse.project / "moved").stat().st_size) == (1, 1, 2**21)
    assert "'big' cannot be undone" in run.out


def test_a_pass_that_rests_on_a_test_which_the_task_has_changed_says_so(inhouse):
    (inhouse.project / "test_a.sh").write_text("false")
    replies = [call("bash", command="echo true | tee test_a.sh test_new.sh"), "Done."]
    run = inhouse("run", "Rewrite the test.", "--check", "sh test_a.sh", replies=replies)
    assert (run.status, run.end.changed_tests) == (0, ("test_a.sh",))
    assert run.out.endswith("That rests on the run's changes to test_a.sh.\n")


def test_a_commit_names_the_uncommitted_files_that_its_check_needs(inhouse):
    for name in ("app.sh", "edited.sh"):
        (inhouse.project / name).write_text("false\n")
    commit_all(inhouse.project)
    for name in ("edited.sh", "untracked.sh", "unrelated.sh"):
        (inhouse.project / name).write_text("true\n")
    replies = [call("bash", command="echo '. ./untracked.sh && . ./edited.sh' > app.sh"), "Done."]
    run = inhouse("run", "Repair app.sh.", "--check", "bash app.sh", "--commit", replies=replies)
    assert (run.status, run.of(Finished)[-1].missing_from_commit) == (0, ("edited.sh", "untracked.sh"))
    assert "not committed: edited.sh, untracked.sh" in run.out
    assert "Check-Needs-Uncommitted: edited.sh, untracked.sh" in git(inhouse.project, "log")


@pytest.mark.parametrize(
    ("recipe", "said"),
    [
        (None, "Verification: None. No check was given, and no test was run.\n"),
        (
            "grep -q right value.txt",
            "Verification: The project's tests pass: make test\nFolder-Had-Uncommitted: mine\n",
        ),
        ("no-such-runner", "Verification: The result is unchecked: `make test` ran no test"),
    ],
)
def test_a_commit_without_a_check_says_what_was_verified(inhouse, recipe, said):
    if recipe:
        (inhouse.project / "Makefile").write_text(f"test:\n\t{recipe}\n")
    commit_all(inhouse.project)
    (inhouse.project / "mine").touch()
    assert inhouse("run", "Mend it.\n\nWell.", "--commit", replies=[FIX, "Done."]).status == 0
    shown = git(inhouse.project, "show", "--format=%B", "--name-only")
    assert shown.startswith(f"Mend it.\n\nMend it.\n\nWell.\n\n{said}") and shown.endswith("\n\nvalue.txt\n")


def test_work_that_breaks_the_project_s_tests_is_not_committed(inhouse):
    (inhouse.project / "Makefile").write_text("test:\n\tgrep -q wrong value.txt\n")
    commit_all(inhouse.project)
    assert inhouse("run", "Mend it.", "--commit", replies=[FIX, *INSISTING]).status == 1
    assert git(inhouse.project, "status", "--short") == " M value.txt\n"
