"""The scripted engine is only worth trusting if it refuses what a real engine could not have written."""

import pytest

from tests.scripted import call
from tests.scripted_engine import forbids

STRICT = {"grammar": 'root ::= "<a>" [0-9]+ "</a>"'}
LAZY = STRICT | {"grammar_lazy": True, "grammar_triggers": [{"value": "<a>"}]}


@pytest.mark.parametrize(
    ("request_", "text", "whole", "forbidden"),
    [
        (STRICT, "<a>12</a>", True, False),
        (STRICT, "<a>12", False, False),
        (STRICT, "<a>12", True, True),
        (STRICT, "so <a>12</a>", True, True),
        (LAZY, "just words", True, False),
        (LAZY, "so <a>12</a>", True, False),
        (LAZY, "so <a>x</a>", True, True),
        (LAZY, "<a>12</a> and more", True, True),
    ],
)
def test_the_grammar_holds_from_its_trigger(request_, text, whole, forbidden):
    assert forbids(request_, text.encode(), whole) == forbidden


def test_a_script_that_breaks_the_grammar_fails_its_test(inhouse):
    with pytest.raises(AssertionError, match="the grammar forbids"):
        inhouse("run", "Look.", replies=[call("read", file="a.txt"), "Done."])
