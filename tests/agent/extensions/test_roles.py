import json
import shutil
import threading
from types import SimpleNamespace

import pytest

from inhouse.agent.events import Compacted, RunStarted
from inhouse.hardware.errors import UsageProblem
from tests.agent.extensions.test_subagents import task
from tests.models.loopback import serving
from tests.scripted import PATIENCE, call


@pytest.fixture
def endpoint():
    """Its answers are those of a function of the request: text, or a list of calls."""

    endpoint = SimpleNamespace()

    def answer(exchange):
        body = json.loads(exchange.rfile.read(int(exchange.headers["Content-Length"])))
        endpoint.seen.append((body["model"], exchange.headers["Authorization"]))
        said = endpoint.reply(body)
        calls = [] if isinstance(said, str) else [{"id": f"c{n}", "function": each} for n, each in enumerate(said)]
        choice = {"message": {"content": "" if calls else said, "tool_calls": calls}, "finish_reason": "stop"}
        exchange.send(200, json.dumps({"choices": [choice]}).encode(), {"Content-Type": "application/json"})

    with serving(answer) as endpoint_url:
        endpoint.url, endpoint.seen, endpoint.reply = endpoint_url, [], lambda body: f"From {body['model']}."
        yield endpoint


def test_planning_summarising_and_sub_agents_each_get_their_model(say, put, endpoint, in_process):
    put({".claude/agents/quick.md": "---\ndescription: Q.\nmodel: haiku\ntools: Read\n---\n"})
    roles = {
        name: {"model": name, "endpoint": endpoint.url} for name in ("plan", "summary", "subagent", "haiku", "typo")
    }
    roles["plan"]["endpoint_key"] = "plan-key"
    looks = [call("bash", command=f"echo {number} # {'word ' * 380}") for number in range(4)]
    options = {"plan": True, "yes": True, "extras": "task", "endpoint_key": "own-key", "context": 9000}
    run = say("Go", task("explore"), task("quick"), *looks, "Done.", roles=roles, **options)
    assert "From plan." in run.prompts[0] and run.outputs[:2] == ["From subagent.", "From haiku."]
    assert "Your notes:\nFrom summary." in run.of(Compacted)[0].summary and "The role typo" in run.err
    assert {key for _, key in endpoint.seen} == {"Bearer plan-key", None} and "-key" not in str(run.of(RunStarted))


def test_a_role_can_be_another_local_model(say, in_process):
    other = shutil.copy(in_process.model, in_process.engine / "other.gguf")
    # Each engine plays the script from its top.
    run = say("Go", "Words.", roles={"plan": str(other)}, plan=True, yes=True)
    assert [load["--model"] for load in in_process.loads] == [str(in_process.model), str(other)]
    assert run.end.outcome == "done" and len(run.requests) == 2


@pytest.mark.parametrize(("slots", "heard"), [(2, ""), (1, "1\n")])
def test_sub_agents_run_side_by_side_if_there_are_slots(say, endpoint, in_process, slots, heard):
    together = threading.Barrier(slots, timeout=PATIENCE)

    def reply(body):
        last = body["messages"][-1]
        if last["role"] == "tool":
            return last["content"]
        if (name := last["content"].rpartition(" ")[2]) == "Go":
            return [{"name": "task", "arguments": {"agent": "general", "prompt": each}} for each in "12"]
        together.wait()
        return [{"name": "bash", "arguments": {"command": f"echo {name} > {name}; ls"}}]

    endpoint.reply = reply
    run = say("Go", endpoint=endpoint.url, model="m", slots=slots)
    assert run.outputs[1].startswith(f"{heard}2\n[") and [change.path for change in run.end.changes] == ["1", "2"]


def test_a_role_does_not_get_round_a_lock(say, monkeypatch, tmp_path):
    (lock := tmp_path / "locked.toml").write_text('model = "ours"')
    monkeypatch.setattr("inhouse.runtime.config.settings.LOCKED", lock)
    with pytest.raises(UsageProblem, match="model is locked"):
        say("Go", roles={"plan": "theirs"})
