"""Where a session goes on, wherever its log ends."""

import pytest

from inhouse.agent import events
from inhouse.agent.context import prompts, unfinished_calls
from inhouse.agent.run import resumption
from inhouse.agent.run.resumption import Place
from inhouse.serving.chat import Call, Message, Usage

TOOLS, BLOCK = ((Message("system", text),) for text in (prompts.SYSTEM, prompts.WITHOUT_TOOLS))
CALLS = tuple(Call("bash", {"command": command}) for command in "abc")
FAILED = events.Checked("false", False, 1, "")
BEGUN, REWRITING = events.AttemptStarted(2, 3, TOOLS), events.AttemptStarted(2, 3, BLOCK)
ASKED = events.Replied(Message("assistant", calls=CALLS), Usage())
ANSWERED = events.Replied(Message("assistant", "Done."), Usage())
EDITED = events.StepFinished("call", "", 1, (events.Edit("a", None, events.Version(0o100644, "blob")),))


@pytest.mark.parametrize(
    ("log", "place"),
    [
        ([FAILED], Place(0, FAILED)),
        ([BEGUN, ANSWERED, FAILED], Place(2, None, TOOLS, "Done.")),
        ([FAILED, BEGUN, ANSWERED, FAILED, events.Noticed("It fails.")], Place(2, FAILED, TOOLS)),
        ([BEGUN, ASKED, events.ToolFinished(CALLS[0], "", changed=("a",))], Place(2, None, TOOLS, None, True)),
        ([BEGUN, ANSWERED, events.StepStarted("restore", "")], Place(2)),
        ([REWRITING, ANSWERED], Place(1)),
        ([REWRITING, ANSWERED, EDITED], Place(2, None, BLOCK, "")),
    ],
)
def test_the_place(log, place):
    assert resumption.place(log) == place


def test_each_call_gets_one_result_that_says_whether_it_began():
    log = [BEGUN, ASKED, EDITED, events.ToolFinished(CALLS[0], "")]
    assert [result.output for result in unfinished_calls.missing_results(log)] == [unfinished_calls.NOT_RUN] * 2
    cut, last = unfinished_calls.missing_results([*log, EDITED])
    assert (cut.call, cut.changed, last.call, last.output) == (CALLS[1], ("a",), CALLS[2], unfinished_calls.NOT_RUN)
    assert unfinished_calls.missing_results([*log, EDITED, cut, last]) == []
