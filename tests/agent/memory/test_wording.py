import pytest

from inhouse.agent.memory import similarity, statements

PAIRS = [
    ("We use pytest for testing.", "This project uses pytest for its tests", "repeats"),
    ("Deploys happen on Fridays.", "deploy happens on friday!", "repeats"),
    ("The staging port is 8080.", "The staging port is 9090.", "corrects"),
    ("The build host is called zephyr.", "The build host is called boreas.", "corrects"),
    ("We deploy on Fridays.", "We now deploy on Mondays.", "corrects"),
    ("Releases are approved by Ann.", "Correction: releases are approved by Bo Li.", "corrects"),
    ("We deploy the shop on Fridays.", "We do not deploy the shop on Fridays.", ""),
    ("We deploy the web shop on Fridays.", "We don't deploy the web shop on Fridays.", ""),
    ("The staging port is 8080.", "The production port is 8080.", ""),
    ("Backups run every Monday.", "Backups run every second Monday.", ""),
    ("Run the unit tests with make check.", "Run the frontend unit tests with make check.", ""),
    ("Reviews need Ann and Bo.", "Reviews need Ann or Bo.", ""),
    ("All services log to the journal.", "Some services log to the journal.", ""),
    ("Jobs can run as root.", "Jobs should run as root.", ""),
    ("Call the linter with -v.", "Call the linter with -V.", ""),
    ("Fixtures live in `test`.", "Fixtures live in `tests`.", ""),
    ("A seat costs 5 €.", "A seat costs 5 $.", ""),
    ("Die Sicherung läuft jeden Montag.", "Die Sicherung läuft jeden zweiten Montag.", ""),
    ("The API is slow.", "The API is public.", ""),
    ("We support Python 3.11", "We support Python 3.12", ""),
    ("Worker 1 wrote note 2", "Worker 2 wrote note 1", ""),
    ("The billing service uses Redis.", "The search service now uses Redis.", ""),
    ("Run the tests before the build.", "Run the tests after the build.", ""),
    ("The core is written in C.", "The core is written in C++.", ""),
    ("Customers get plan A by default.", "Customers get plan B by default.", ""),
]


@pytest.mark.parametrize(("old", "new", "relation"), PAIRS)
def test_in_doubt_two_notes_are_both_kept(old, new, relation):
    assert (similarity.repeats(new, old), similarity.corrects(new, old)) == (
        relation == "repeats",
        relation == "corrects",
    )


@pytest.mark.parametrize(
    ("task", "facts", "rest"),
    [
        ("Remember that the host is db1.example.com.", ["The host is db1.example.com."], ""),
        ("Please remember: pnpm, never npm", ["pnpm, never npm"], ""),
        ("Fix a.py. For future reference, we use tabs. Be brief.", ["We use tabs."], "Fix a.py.  Be brief."),
        ("Remember that Bo is away, e.g. on Mondays.\r\nGo.", ["Bo is away, e.g. on Mondays."], "Go."),
    ],
)
def test_a_task_can_ask_for_a_fact_to_be_kept(task, facts, rest):
    assert statements.split(task) == (facts, rest)


@pytest.mark.parametrize(
    "task",
    [
        "Remember to update the changelog.",
        "Remember that bug from Monday?",
        "Make the form remember that the user ticked the box.",
        "Remember the user's choice of theme in a cookie.",
        "Add this to the page:\n```\nRemember that keys are secret.\n```",
    ],
)
def test_other_uses_of_the_word_are_left_alone(task):
    assert statements.split(task) == ([], task)
