import asyncio
import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.runtime.sdk import Agent, Delta, Problem, events
from inhouse.runtime.session import history
from tests.scripted import Scripted, call

ASK = '[[rule]]\ntool = "write"\ndecision = "ask"\nreason = "Mine."\n'


def test_the_example_in_the_docs_runs(in_process, monkeypatch, capsys):
    code = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/extending.md").read_text(), re.S)[1]
    assert sum(map(bool, code.splitlines())) <= 10
    in_process.script(call("stock", part="bolts"), "Twelve.")
    monkeypatch.chdir(in_process.project)
    exec(code, {})
    assert capsys.readouterr().out == "done Twelve.\n"
    first, second = (request["prompt"] for request in in_process.requests)
    assert "How many of a part" in first and "12" in second.removeprefix(first)


def test_only_true_approves_and_a_closed_stream_stops_its_task(in_process):
    (in_process.home / "permissions.toml").write_text(ASK)
    verdicts = iter(["not that one", True])
    writes = (call("write", path=name, content="x") for name in "ab")
    in_process.script(*writes, "Done.", Scripted("Well", "hang"), "Four.")
    with Agent(in_process.project, approve=lambda _: next(verdicts)) as agent:
        end = agent.run("Write", check="test -f b")
        assert (end.outcome, end.check, [change.path for change in end.changes]) == ("done", "passed", ["b"])
        with contextlib.closing(agent.stream("Think", text=True)) as stream:
            next(item for item in stream if isinstance(item, Delta) and item.text)
            with pytest.raises(Problem, match="still at its last task"):
                agent.run("Another")
        assert next(history.records(in_process.paths)).events()[-1].outcome == "interrupted"
        assert agent.run("And two and two?").answer == "Four."
        with pytest.raises(Problem, match="task is empty"):
            agent.run(" ")


def test_a_task_is_steered_and_a_message_that_comes_too_late_is_the_next_task(in_process):
    def pause() -> str:
        """Wait."""
        kept, regretted = agent.steer("In French"), agent.steer("In Latin")
        return f"{agent.take_back(regretted)} {agent.queued == {kept: 'In French'}}"

    in_process.script(call("pause"), "Salut.", "De rien.")
    seen = []
    with Agent(in_process.project, tools=[pause]) as agent:
        for event in agent.stream("Greet"):
            seen.append(event)
            if isinstance(event, events.Finished) and event.answer == "Salut.":
                assert not agent.take_back(1)
                with pytest.raises(Problem, match="empty"):
                    agent.steer(" ")
                agent.steer("Thanks")
        with pytest.raises(Problem, match="no task to steer"):
            agent.steer("More")
    assert [event.output for event in seen if isinstance(event, events.ToolFinished)] == ["True True"]
    assert [event.text for event in seen if isinstance(event, events.Steered)] == ["In French"]
    assert [event.task for event in seen if isinstance(event, events.RunStarted)] == ["Greet", "Thanks"]


@dataclass
class Point:
    x: int
    y: int


def test_an_async_function_gets_its_types_and_its_errors_go_to_the_model(in_process):
    async def slope(point: Point) -> dict:
        return {"slope": point.y / point.x}

    async def results():
        async with Agent(in_process.project, tools=[slope]) as agent:
            return [event async for event in agent.astream("Slopes") if isinstance(event, events.ToolFinished)]

    in_process.script(call("slope", point={"x": 0, "y": 1}), call("slope", point={"x": 2, "y": 1}), "Half.")
    failed, fine = asyncio.run(results())
    assert failed.error and "ZeroDivisionError" in failed.output and fine.output == '{"slope":0.5}'


def untyped(part): ...
def read(path: str): ...
def opaque(lock: asyncio.Lock): ...


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"tools": [untyped]}, "parameter part"),
        ({"tools": [read]}, "named read already"),
        ({"tools": [opaque]}, "no JSON Schema"),
        ({"tools": [lambda: 1]}, "no name"),
        ({"modle": "x"}, "modle"),
        ({"max_steps": "many"}, "(?i)max.steps"),
    ],
)
def test_what_cannot_work_is_refused_at_once(in_process, arguments, cause):
    with pytest.raises(Problem, match=cause):
        Agent(in_process.project, **arguments)


def test_a_stream_ends_when_its_agent_is_closed(in_process):
    async def rest():
        async with Agent(in_process.project) as agent:
            await anext(stream := agent.astream("Think"))
        async with asyncio.timeout(5):
            return [event async for event in stream]

    in_process.script(*[Scripted("Well", "hang")] * 2)
    with Agent(in_process.project) as agent:
        next(stream := agent.stream("Think"))
    assert list(stream) == asyncio.run(rest()) == []


def test_the_loopback_is_kept_from_a_proxy(in_process, monkeypatch):
    for name, value in {"http_proxy": "http://127.0.0.1:9", "no_proxy": "", "NO_PROXY": ""}.items():
        monkeypatch.setenv(name, value)
    Agent(in_process.project)
    assert "127.0.0.1" in os.environ["no_proxy"]


@pytest.mark.parametrize(
    ("settings", "missing"),
    [
        ({}, "The model"),
        ({"model": "smollm2-135m", "yes": True}, "The model smollm2-135m"),
        ({"model": "scripted", "roles": {"plan": "smollm2-135m"}}, "The model smollm2-135m"),
        ({"model": "scripted", "engine": "llama-cpp-python"}, "The engine llama-cpp-python"),
    ],
)
def test_nothing_is_downloaded(in_process, monkeypatch, settings, missing):
    monkeypatch.delenv("INHOUSE_MODEL")
    for name in ("fetch", "engine", "program"):
        if not settings.get("roles") or name != "program":
            monkeypatch.setattr(Provisioner, name, lambda *_: pytest.fail("It began a download."))
    if settings.get("model") == "scripted":
        settings = settings | {"model": str(in_process.model)}
    with Agent(in_process.project, **settings) as agent, pytest.raises(Problem) as refused:
        agent.run("Go")
    assert refused.value.cause.startswith(missing) and "inhouse pull" in refused.value.remedy


def test_going_back_and_forking(in_process):
    def files():
        return "".join(sorted(file.name for file in in_process.project.iterdir()))

    replies = [reply for name in "abc" for reply in (call("write", path=name, content="é\n"), f"Wrote {name}.")]
    in_process.script(*replies, "Seen.", "In the copy.")
    with Agent(in_process.project) as agent:
        assert (agent.turns, agent.diff(), agent.undo().verdict) == ([], "", "nothing")
        for name in "abc":
            agent.run(f"Make {name}")
        assert [agent.diff(whole=whole).count("+é\n") for whole in (False, True)] == [1, 3]
        assert (agent.undo().files, agent.redo().files) == (("Removed c",), ("Restored c",))
        for wrong, said in (({"turn": 0}, "no turn 0"), ({"turn": 1, "on_conflict": "force"}, "stop, skip")):
            with pytest.raises(Problem, match=said):
                agent.rewind(**wrong)
        (in_process.project / "c").write_text("mine\n")
        assert agent.rewind(2).verdict == "stopped" and len(agent.turns) == 3
        agent.rewind(3, files=False)
        assert agent.rewind(2).files == ("Removed b",) and (agent.turns, files()) == (["Make a"], "ac")
        agent.run("Look")
        prompt = in_process.requests[-1]["prompt"]
        assert "Wrote a." in prompt and "Wrote b." not in prompt and "have changed c." in prompt
        with agent.fork() as copy:
            copy.run("Go on")
            assert (agent.turns, copy.turns) == (["Make a", "Look"], ["Make a", "Look", "Go on"])
    assert in_process.requests[-1]["prompt"].startswith(f"{prompt}Seen.") and "+é" in agent.diff(whole=True)
