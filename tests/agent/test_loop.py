"""How a run goes on after a mistake, and what ends one that the model does not end."""

from itertools import pairwise

import pytest

from inhouse.agent.events import Discarded, Noticed, Replied, ToolFinished
from inhouse.agent.run.state import Run
from inhouse.agent.run.stuck import NUDGE, REPEATED
from inhouse.hardware.errors import Problem
from inhouse.runtime.sdk import Agent
from tests.scripted import INSISTING, Scripted, call

LOOK, FIND = call("read", path="a.txt"), call("search", pattern="one")
FORTH, BACK = call("edit", path="a.txt", old="one", new="two"), call("edit", path="a.txt", old="two", new="one")
TOO_LONG = call("write", path="big.txt", content="x" * 9000)
SMALL_WITHOUT_AIDS = [pytest.mark.small_model, pytest.mark.settings(aids="none", attempts=1)]


@pytest.fixture(autouse=True)
def file(inhouse):
    (inhouse.project / "a.txt").write_text("one café\n")


def test_mistakes_go_back_to_the_model_and_the_prompt_only_grows(inhouse):
    replies = [call("read", path="absent"), call("bash", command="echo why; exit 7"), f"Hmm, é.  {LOOK}", *INSISTING]
    run = inhouse("run", "Look.", "--check", "false", replies=replies)
    results = run.of(ToolFinished)
    assert [result.error for result in results] == [True, True, False, False, False]
    for result, prompt in zip(results[:3], run.prompts[1:], strict=False):
        assert result.output in prompt
        assert (f"Error: {result.output}" in prompt) == result.error
    for (before, after), reply, next_one in zip(pairwise(run.prompts), replies[:-1], run.of(Replied)[1:], strict=True):
        assert after.startswith(before + reply)
        assert next_one.usage.cached >= len((before + reply).encode())


def test_a_call_that_was_cut_off_is_neither_run_nor_kept(inhouse):
    run = inhouse("run", "Write.", replies=[TOO_LONG, "Too long for me."], reply_tokens=2000, think="none")
    assert (run.status, len(run.of(Discarded)), run.of(ToolFinished)) == (0, 1, [])
    assert not (inhouse.project / "big.txt").exists()
    assert "xxx" not in run.prompts[1]
    assert "x" * 1500 in run.of(Discarded)[0].message.text
    assert run.of(Noticed)[0].text in run.prompts[1]


@pytest.mark.parametrize(
    "replies",
    [
        pytest.param([LOOK] * 9, id="repeated"),
        pytest.param([LOOK, FIND] * 5, id="alternating"),
        pytest.param([call("read", path="a.txt", offset=line) for line in range(2, 11)], id="failing alike"),
        pytest.param([FORTH, BACK] * 5, id="undoing each other"),
        pytest.param([call("edit", path="a.txt", old=part, new=part) for part in "onecafé"], id="without effect"),
        pytest.param(["", TOO_LONG] * 5, id="unusable"),
        pytest.param(["", "<tool_call>[]</tool_call>"] * 5, id="empty lists", marks=SMALL_WITHOUT_AIDS),
    ],
)
def test_going_round_in_circles_ends_the_run(inhouse, replies):
    run = inhouse("run", "Work.", replies=replies, reply_tokens=2000, think="none")
    assert (run.status, run.end.outcome) == (1, "stuck")
    assert "Not done" in run.out


def test_a_model_that_heeds_its_one_nudge_finishes(inhouse):
    run = inhouse("run", "Work.", replies=[LOOK] * 4 + [FIND, "There is nothing to do."])
    assert run.status == 0
    assert [prompt.count(NUDGE) for prompt in run.prompts] == [0, 0, 0, 0, 1, 1]


def test_one_reply_with_many_misses_counts_once(inhouse):
    misses = "\n".join(call("edit", path="a.txt", old=f"absent {number}", new="") for number in range(7))
    run = inhouse("run", "Work.", replies=[misses, "It is not there."])
    assert [result.error for result in run.of(ToolFinished)] == [True] * 7
    assert NUDGE not in run.prompts[1]


def test_a_repeated_command_with_new_output_is_no_circle(inhouse):
    run = inhouse("run", "Wait.", replies=[call("bash", command="date +%s%N")] * 8 + ["It is ready."])
    assert run.status == 0
    assert REPEATED not in run.prompts[-1]


def test_the_same_test_run_after_each_edit_is_no_circle(inhouse):
    steps = [(call("write", path="n.txt", content=str(n)), call("bash", command="cat n.txt")) for n in range(5)]
    run = inhouse("run", "Work.", replies=[*(reply for step in steps for reply in step), "Done."])
    assert run.status == 0
    assert [result.output for result in run.of(ToolFinished)[1::2]] == list("01234")


@pytest.mark.parametrize(("unit", "limit", "made"), [("steps", 2, 2), ("calls", 2, 2), ("tokens", 500, 1)])
def test_a_spent_budget_ends_the_run_over_all_attempts(inhouse, unit, limit, made):
    replies = [call("write", path=f"new{number}", content="") for number in range(5)]
    run = inhouse("run", "Work.", "--check", "test -e new4", replies=replies, attempts=3, **{f"max_{unit}": limit})
    assert (run.status, run.end.outcome, run.end.check) == (1, "limit", "failed")
    assert len(run.end.changes) == len(list(inhouse.project.glob("new*"))) == made
    assert f"INHOUSE_MAX_{unit.upper()}" in run.out


@pytest.mark.parametrize(
    "reply", [Scripted("Let me", then="hang"), call("bash", command="sleep 600")], ids=["reply", "command"]
)
def test_the_time_limit_stops_a_reply_or_a_command(inhouse, reply):
    run = inhouse("run", "Work.", replies=[reply], max_seconds=0.5, command_timeout=600)
    assert (run.status, run.end.outcome) == (1, "limit")
    assert "INHOUSE_MAX_SECONDS" in run.out


def test_a_task_that_cannot_fit_is_never_cut(inhouse):
    run = inhouse("run", "Work hard. " * 500, "--context", "4096")
    assert (run.status, run.end.outcome, run.requests) == (1, "limit", [])
    assert "--context" in run.out


def test_a_run_whose_workspace_is_moved_during_its_last_reply_is_not_done(in_process, monkeypatch):
    project = in_process.project
    monkeypatch.setattr(Run, "before_reply", lambda _: project.rename(project.with_name("moved")))
    in_process.script("Done.")
    with Agent(project) as agent, pytest.raises(Problem, match="moved or deleted"):
        agent.run("Work.")
