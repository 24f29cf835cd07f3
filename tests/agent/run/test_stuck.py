"""When the stuck detector nudges the model, and when it gives up."""

import pytest

from inhouse.agent.run.stuck import StuckDetector
from inhouse.models.profile import CAPABLE, SMALL
from inhouse.serving.chat import Call


def course(replies, profile):
    """Score replies, where x is a wasted one. Mark a nudge with ! and the end of the attempt with #."""
    detector = StuckDetector(profile.stuck_window, nudges=profile.nudges)
    marked = ""
    for reply in replies:
        detector.score(wasted=reply == "x")
        marked += reply
        if detector.is_stuck:
            return marked + "#"
        if detector.take_nudge():
            marked += "!"
    return marked


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        (CAPABLE, "xxx!xxx#"),
        (CAPABLE, "x.xx!..x.xx#"),
        (CAPABLE, "x.x.x.x.x.x.x.x."),
        (CAPABLE, "xxx!..........xxx!xxx#"),
        (SMALL, "xxx#"),
        (SMALL, "x.x..x#"),
    ],
)
def test_a_nudge_comes_before_the_end_but_for_a_small_model(profile, expected):
    assert course(expected.replace("!", "").replace("#", ""), profile) == expected


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("1 failed in 0.03s", "1 failed in 0.12s", True),
        ("<Cart object at 0x7f3a1c2b90>", "<Cart object at 0x7f99aa0010>", True),
        ("2 failed in 0.03s", "1 failed in 0.03s", False),
        ("41% built", "42% built", False),
    ],
)
def test_durations_and_addresses_do_not_make_an_output_new(first, second, is_same):
    detector = StuckDetector()
    call = Call("bash", {"command": "make"})
    assert not detector.gives_again(call, first)
    assert detector.gives_again(call, second) == is_same
