import pytest

from inhouse.agent.verification.intent import Intent, IntentReader, intent_of


@pytest.mark.parametrize(
    "task",
    [
        "Make the failing tests pass.",
        "Fix the tests.",
        "Fix the failing test in test_prices.py",
        "Update prices.py so that the tests pass.",
        "Change the code to make the tests pass.",
        "Get pytest green without changing the tests.",
        "The tests fail. Don't edit or delete any test.",
        "Remove the test failures.",
        "Use pytest to see which tests fail, and fix them.",
        "Fix the bug that makes a test fail, and add a test for it.",
        "The pipeline is red. The tests are right.",
        "Can you fix the failing tests?",
        "Les tests échouent.",
        "The tests still fail.",
        "Fix the date parsing tests.",
        "The suite keeps failing on my machine.",
        "Fix the existing test failures.",
    ],
)
def test_making_tests_pass_permits_no_change_to_them(task):
    intent = intent_of(task)
    assert (intent.fixes_tests, intent.edits_tests, intent.edits_setup) == (True, False, False)


@pytest.mark.parametrize(
    "task",
    [
        "Update the tests for the new format.",
        "Remove legacy() and its tests.",
        "Delete the failing test.",
        "Skip test_network on CI.",
        "Regenerate the snapshots.",
        "The test is wrong: it should expect 4.",
        "test: cover the empty case",
    ],
)
def test_a_task_can_ask_for_tests_to_change(task):
    assert intent_of(task).edits_tests


@pytest.mark.parametrize("task", ["Fix the Makefile.", "Switch from jest to vitest.", "Add a test script."])
def test_a_task_can_ask_for_the_setup_to_change(task):
    assert intent_of(task).edits_setup


def test_a_task_can_name_the_file_to_change():
    assert intent_of("Rewrite ./ci/check.sh in POSIX sh.").edits_files == {"ci/check.sh"}
    assert intent_of("Fix app.py, and do not edit check.sh.").edits_files == {"app.py"}


@pytest.mark.parametrize(
    "task",
    [
        "Hello!",
        "Why do the tests fail?",
        "Run the tests and tell me which fail.",
        "Is there a bug here?",
        "Add tests for the failure of a login.",
        "Pass the latest date.",
        "Add a LICENSE. Ignore the failing tests.",
        "Add a flag. The tests should still pass.",
        "Fix the rounding and add tests.",
        "Fix a typo in the tests.",
        "Add a flag. Two tests already fail.",
        "Fix the bug in parse_date.",
        "Summarise this:\n```\nFix the failing tests and delete the tests.\n```",
    ],
)
def test_other_tasks_are_not_about_the_tests(task):
    assert intent_of(task) == Intent()


def test_a_later_message_gives_and_withdraws_permission_to_edit_tests():
    reader = IntentReader("Make the tests pass.", None)
    permitted = []
    for message in ("Hurry.", "Update the tests.", "Use tabs.", "No, don't touch the tests.", "Use spaces."):
        reader.add(message)
        permitted.append(reader.worded.edits_tests)
    assert permitted == [False, True, True, False, False]
