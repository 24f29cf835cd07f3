"""What a run's budgets count, and going on past them."""

import asyncio
from dataclasses import replace

import pytest

from inhouse.agent.events import Answered, Asked, Discarded, Replied, ToolFinished
from inhouse.agent.run.limits import Clock, tokens_left
from inhouse.agent.task import Limits
from inhouse.agent.text.durations import timeout_seconds
from inhouse.agent.tools import builtin
from inhouse.runtime.sdk import Agent
from inhouse.serving.chat import Message, Usage
from tests.scripted import Scripted, call

WRITES = [call("write", path=f"new{number}", content="") for number in range(5)]


def run_with_a_person(in_process, monkeypatch, replies, choices, **settings):
    """Return the events of a run in which the user gives these answers in turn."""
    answers = iter(choices)
    monkeypatch.setattr(Agent, "_verdict", lambda *_: Answered(next(answers)))
    in_process.script(*replies)
    with Agent(in_process.project, **settings) as agent:
        return list(agent.stream("Work."))


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


@pytest.mark.parametrize(("choices", "outcome", "made"), [(["yes", "yes"], "done", 5), (["yes", "no"], "limit", 4)])
def test_each_yes_allows_as_much_again(in_process, monkeypatch, choices, outcome, made):
    events = run_with_a_person(in_process, monkeypatch, [*WRITES, "Done."], choices, max_steps=2)
    assert [asked.kind for asked in of(Asked, events)] == ["limit", "limit"]
    assert (events[-1].outcome, len(events[-1].changes)) == (outcome, made)


def test_calls_beyond_the_limit_get_a_result_before_the_model_goes_on(in_process, monkeypatch):
    replies = ["\n".join(WRITES[:3]), WRITES[2], "Done."]
    events = run_with_a_person(in_process, monkeypatch, replies, ["yes"], max_calls=2)
    assert [result.error for result in of(ToolFinished, events)] == [False, False, True, False]
    assert events[-1].outcome == "done"


def test_a_run_whose_time_ran_out_in_a_command_goes_on(in_process, monkeypatch):
    clocks = []
    create = Clock.__init__

    def keep(clock, seconds):
        create(clock, seconds)
        clocks.append(clock)

    async def outlast_the_time(context, call):
        clocks[0]._deadline.reschedule(0)
        await asyncio.Event().wait()

    monkeypatch.setattr(Clock, "__init__", keep)
    monkeypatch.setitem(builtin.TOOLS, "bash", replace(builtin.TOOLS["bash"], handler=outlast_the_time))
    events = run_with_a_person(in_process, monkeypatch, [call("bash", command="make"), "Done."], ["yes"])
    assert "seconds was reached" in of(Asked, events)[0].text
    assert "ran out during this call" in of(ToolFinished, events)[0].output
    assert events[-1].outcome == "done"


def test_a_program_that_agrees_to_everything_is_still_held_to_its_limits(in_process):
    in_process.script(*WRITES)
    with Agent(in_process.project, approve=lambda _: True, max_steps=2) as agent:
        assert agent.run("Work.").outcome == "limit"


def test_a_reply_that_the_engine_broke_off_is_in_the_log(inhouse):
    run = inhouse("run", "Work.", replies=[Scripted("Let me see", then="die")])
    [discarded] = run.of(Discarded)
    assert discarded.message.text.startswith("Let me")


@pytest.mark.parametrize(
    ("usages", "spent"),
    [
        pytest.param([Usage(0, 100, 10), Usage(110, 40, 10)], 160, id="cached"),
        pytest.param([Usage(0, 100, 10), Usage(0, 150, 10), Usage(0, 200, 10)], 230, id="cache not reported"),
        pytest.param([Usage(0, 100, 10), Usage(0, 60, 10)], 180, id="compacted"),
    ],
)
def test_a_prompt_is_paid_for_once(usages, spent):
    events = [Replied(Message("assistant"), usage) for usage in usages]
    assert tokens_left(Limits(9, 9, 1000, 9), events) == 1000 - spent


@pytest.mark.parametrize(
    ("written", "seconds"),
    [(0.5, 0.5), (60, 60), (1000, 1000), (1200, 1200), (7200, 7200), (86400, 86400), (5000, 5), (120000, 120)],
)
def test_a_timeout_is_read_in_the_unit_that_was_meant(written, seconds):
    assert timeout_seconds(written) == seconds
