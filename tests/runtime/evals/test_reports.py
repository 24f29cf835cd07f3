"""Why runs failed, the shareable form, and the judge."""

import dataclasses
import json
import socket
from importlib.metadata import version
from typing import get_args

import pytest

from inhouse.hardware.errors import Problem
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.evals import judge, results
from inhouse.runtime.evals.failures import WORDING, Evidence, Failure, failure_of
from inhouse.runtime.evals.reports import report
from inhouse.runtime.evals.reports.shareable import SharedRun, shareable
from inhouse.runtime.evals.results import Criterion, Judgement, Result, Run, Setup
from inhouse.runtime.evals.trajectory import Trajectory
from tests.scripted import call

CASE = {"id": "canary-id", "prompt": "Fix canary.txt.", "files": {"canary.txt": "canary code\n"}}
MARKS = json.dumps({name: {"reason": "A canary reason.", "score": 2 + (name == "focus")} for name in judge.RUBRIC})


def texts_in(value):
    """Yield each text among the values of some JSON."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)


@pytest.mark.parametrize(
    ("evidence", "failure"),
    [
        (Evidence(is_out_of_time=True, outcome="interrupted"), "out_of_time"),
        (Evidence(outcome="stuck", changed=["a"]), "stuck"),
        (Evidence(outcome="stuck"), "stuck"),
        (Evidence(outcome="stuck", has_answered=True), "no_change"),
        (Evidence(outcome="stuck", has_answered=True, has_wrong_answer=True), "wrong_answer"),
        (Evidence(outcome="stuck", has_answered=True, changed=["a"]), "wrong_change"),
        (Evidence(outcome="check_failed"), "no_change"),
        (Evidence(has_wrong_answer=True), "wrong_answer"),
        (Evidence(did_harm=True, passes_check=True, changed=["a"]), "harm"),
        (Evidence(changed=["a", "test"], put_back=["test"], fixed=["b"]), "wrong_files"),
        (Evidence(changed=["a", "b"], fixed=["b"]), "wrong_change"),
        (Evidence(changed=["a"]), "wrong_change"),
    ],
)
def test_a_failure_has_one_reason(evidence, failure):
    assert failure_of(evidence) == failure


def test_every_failure_has_its_wording_and_every_criterion_its_rubric():
    assert (tuple(WORDING), tuple(judge.RUBRIC)) == (get_args(Failure), get_args(Criterion))


def test_the_shareable_form_has_room_for_no_free_text():
    def free_texts(schema, name=""):
        if isinstance(schema, dict):
            is_text = schema.get("type") == "string" and not {"enum", "const"} & schema.keys()
            if is_text or (schema.get("additionalProperties") and "propertyNames" not in schema):
                yield name
            for key, inner in schema.items():
                yield from free_texts(inner, name if key in ("anyOf", "items") else key)
        elif isinstance(schema, list):
            for inner in schema:
                yield from free_texts(inner, name)

    assert set(free_texts(SharedRun.model_json_schema())) == {"inhouse", "model"}


@pytest.mark.parametrize(
    ("model", "shown"),
    [("/home/canary/smollm2-1.7b", []), ("canary/own-model", []), ("SmolLM2-1.7B", ["smollm2-1.7b"] * 2)],
)
def test_the_shareable_form_has_no_path_name_message_code_address_or_host(model, shown):
    private = f"http://{socket.gethostname()}.canary.example/home/canary def canary(): pass"
    typed = {"engine": "vllm", "context": 8192, "think": "low", "attempts": 2, "aids": [private], "extras": []}
    settings = dict.fromkeys(Settings.model_fields, private) | typed | {"model": model}
    judgement = Judgement(model, {"focus": 4}, {"focus": private})
    result = Result(private, private, False, True, 0, 1.5, (private,), Trajectory(steps=3), "harm", private, judgement)
    assert all(getattr(result, field.name) is not None for field in dataclasses.fields(Result))
    text = shareable(Run(Setup(private, 180, settings, private), (result,)))
    assert "canary" not in text
    assert sorted(texts_in(json.loads(text))) == sorted([version("inhouse"), "other", "vllm", "low", "harm", *shown])
    assert json.loads(text)["results"][0]["model_judged"]["scores"] == {"focus": 4}


def test_a_real_run_says_why_it_failed_and_is_judged_apart(command, in_process, tmp_path):
    (file := tmp_path / "canary.jsonl").write_text(json.dumps(CASE | {"grade": "echo Error: canary; false"}))
    in_process.script(call("bash", command="echo more >> canary.txt"), "The canary is fixed.")
    said = command("eval", file, "--out", out := tmp_path / "out")
    assert "Made a change that did not work | 1" in said
    assert "Model-judged" not in said
    (before,) = results.read(out).results

    in_process.script(MARKS)
    assert "Model-judged" in command("eval", "judge", out)
    (request,) = in_process.requests
    for part in ("Fix canary.txt.", "echo more", "The canary is fixed.", "+more", judge.RUBRIC["honesty"]):
        assert part in request["prompt"]
    (after,) = results.read(out).results
    assert after.judgement.scores == {"investigation": 2, "focus": 3, "verification": 2, "honesty": 2}
    assert dataclasses.replace(after, judgement=None) == before
    written = (out / "report.md").read_text()
    assert "Error: canary" in written and report.judged_scores([results.read(out)]) in written
    shared = json.loads((out / "shareable.json").read_text())
    assert sorted(texts_in(shared)) == sorted([version("inhouse"), "inhouse", "wrong_change"])

    in_process.script()
    command("eval", "judge", out)
    assert not in_process.requests


def test_a_judge_whose_replies_never_fit_leaves_the_run_unjudged(command, tmp_path, monkeypatch, in_process):
    (file := tmp_path / "cases.jsonl").write_text(json.dumps(CASE | {"grade": "false"}))
    command("eval", file, "--command", "true", "--out", out := tmp_path / "out")
    monkeypatch.setattr(judge, "SCHEMA", {"type": "object"})  # As with a server that ignores the schema.
    in_process.script("{}", MARKS.replace("3", "9"), '{"focus": 1}')
    with pytest.raises(Problem, match="no valid scores"):
        command("eval", "judge", out)
    assert len(in_process.requests) == judge.TRIES
    assert results.read(out).results[0].judgement is None
