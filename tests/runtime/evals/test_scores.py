import asyncio
import json
from xml.etree import ElementTree

import pytest

from inhouse.agent.events import Checked, Discarded, Finished, Nested, Replied, ToolFinished
from inhouse.agent.run.stuck import REPEATED
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.bench import search
from inhouse.runtime.evals import cases
from inhouse.runtime.evals.reports import comparison, report
from inhouse.runtime.evals.reports.plot import plot
from inhouse.runtime.evals.results import Result, Run, Setup
from inhouse.runtime.evals.trajectory import Trajectory, scored
from inhouse.serving.chat import Call, Message, Usage
from inhouse.serving.generation.validation import MALFORMED
from inhouse.serving.planning.planner import plan
from inhouse.serving.planning.tuning import Tuning, tuned
from tests.hardware.hosts import host
from tests.serving.planning.test_planner import MODELS


def run_of(label, marks):
    results = (Result(str(n), "", mark == "y", False, 0, 10 + n, (), Trajectory()) for n, mark in enumerate(marks))
    return Run(Setup(label, 180, {}), tuple(results))


def test_the_intervals_are_right():
    assert comparison.difference_interval(1, 7, 21) == pytest.approx((-0.517, -0.026), abs=0.001)
    assert comparison.chance(1, 7) == 2 * 9 / 256
    assert comparison.share_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=0.0001)


def test_two_more_of_twenty_could_be_chance_and_ten_more_could_not():
    base = run_of("base", "y" * 5 + "n" * 15)
    assert "wins 2 and loses 0 of 20" in (close := comparison.verdict(base, run_of("new", "y" * 7 + "n" * 13)))
    assert "could be chance" in close
    assert "better" in comparison.verdict(base, run_of("new", "y" * 15 + "n" * 5))
    assert "+0 points (95% interval -16 to +16)" in comparison.verdict(base, base)


def test_a_label_stays_text_in_the_plot_and_the_table():
    runs = [run_of("<script>|\x1b", "yny"), run_of("plain", "nnn")]
    assert "<script>|\\x1b: 2" in [each.text for each in ElementTree.fromstring(plot(runs))]
    assert "\\<script>\\|" in report.summary(runs).splitlines()[0]


def test_a_trajectory_counts_sub_agents_and_overlapping_calls_once():
    said, task = Message("assistant"), Call("task", {})
    events = [
        Discarded(said, Usage(0, 100, 10, 2, 1), f"{MALFORMED}: no", at=104),
        Replied(said, Usage(90, 10, 10, 0.5, 1, reread=9), at=106),
        ToolFinished(Call("read", {}), "a", seconds=2, at=108),
        ToolFinished(Call("read", {}), f"a\n{REPEATED}", seconds=1, at=108),
        Nested(task.id, "reviewer", Replied(said, Usage(0, 5, 5, 1, 1), at=110)),
        ToolFinished(task, "done", seconds=2, at=110),
        Checked("true", True, 0, "", seconds=1.5, at=112),
        Finished("done", "", "", "passed", (), 1, Usage(), 0),
    ]
    assert scored(events, 100, 13) == Trajectory(2, 1, 1, 1, 90, 115, 9, 25, 3, 6.5, 3)
    assert scored(events[:-1], 100, 13).own_seconds is None


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("{", "line 2"),
        ("[" * 100_000, "line 2"),
        ("[1]", "line 2"),
        ('{"id": "a", "prompt": "Again"}', "is taken"),
        ('{"id": "b"}', "prompt is wrong"),
        ('{"id": "b", "prompt": "\\ud800"}', "prompt is wrong"),
        ('{"id": "b", "prompt": "Do", "files": {"a": "\\ud800"}}', "files is wrong"),
        ('{"id": "b", "prompt": "Do", "files": {"../out": ""}}', "not a file inside"),
        ('{"id": "b", "prompt": "Do", "files": {".git/config": ""}}', "not a file inside"),
        ('{"id": "b", "prompt": "Do", "answer": "("}', "not a regular expression"),
        ('{"id": "b", "prompt": "Do", "format": 2}', "format is wrong"),
        ('{"id": "b", "prompt": "Do", "folder": "a\\u0000"}', "folder is wrong"),
        ('{"id": "b", "prompt": "Do", "folder": "~no-such-user/a"}', "needs the folder"),
        ('{"id": "b", "prompt": "Do", "may_chnage": []}', "mean may_change"),
        ('{"id": "b", "prompt": "Do", "grader": "true"}', "mean grade"),
        ('{"instance_id": "b"}', "SWE-bench"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_wrong_case_is_named(tmp_path, line, complaint):
    (file := tmp_path / "cases.jsonl").write_text(f"\ufeff{json.dumps({'id': 'a', 'prompt': 'Do'})}\r\n{line}\r\n")
    with pytest.raises(UsageProblem, match=complaint):
        cases.chosen(cases.read(file), (), None)


def test_tuning_keeps_clear_gains_and_tries_no_launch_twice():
    machine, geometry, tried = host(cores=4), MODELS["smollm2-1.7b"].geometry, []

    def planned(tuning):
        return tuned(machine, geometry, plan(machine, geometry), tuning)

    async def seconds(tuning):
        tried.append(repr(planned(tuning)))
        return 10 - 2 * (tuning.threads == 3) - 0.1 * (tuning.batch == 128) - (tuning.draft == 7)

    assert asyncio.run(search.best(planned, seconds)) == Tuning(threads=3, draft=7)
    assert len(set(tried)) == len(tried)
