"""A conversation on llama-server, with the smallest model. What it says does not matter."""

import contextlib

import pytest

from inhouse.runtime.sdk import Agent, events
from inhouse.serving.chat import Delta
from tests.serving.conftest import llama_server, small_model, supplies

__all__ = ["llama_server", "small_model", "supplies"]


def of(kind, seen):
    return [event for event in seen if isinstance(event, kind)]


@pytest.mark.own_daemon
def test_plan_steer_stop_and_follow_up_keep_the_cache(llama_server, small_model, in_process):
    real = {"model": str(small_model.path), "llama_server": llama_server, "threads": 1, "context": 4096}
    plain = {"aids": "none", "memory": False, "plan": True}
    seen = []
    with Agent(in_process.project, approve=lambda asked: asked.kind == "plan", **real, **plain) as agent:
        with contextlib.closing(agent.stream("Say hello.", text=True)) as stream:
            for event in stream:
                if isinstance(event, Delta) and not of(Delta, seen):
                    agent.steer("Say it in French.")
                if isinstance(event, Delta) and of(events.Answered, seen):
                    break
                seen.append(event)
        assert '"outcome": "interrupted"' in in_process("show", "--json").out
        with contextlib.closing(agent.stream("Say goodbye.")) as stream:
            following = next(event.usage for event in stream if isinstance(event, events.Replied | events.Discarded))
    assert [event.text for event in of(events.Steered, seen)] == ["Say it in French."]
    assert [event.kind for event in of(events.Asked, seen)] == ["plan"]
    first, second, *_ = (reply.usage for reply in of(events.Replied | events.Discarded, seen))
    assert min(second.cached, following.cached) >= first.cached + first.new
