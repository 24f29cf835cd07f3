"""What a single turn may change of the settings that an organisation has locked."""

import asyncio

import pytest

from inhouse.agent.user import nobody
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.session import commands
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend


def test_a_turn_cannot_lift_a_lock_on_planning_or_thinking(in_process, impose):
    impose({"settings.toml": 'plan = true\nthink = "low"'})
    with pytest.raises(UsageProblem, match="think is locked"):
        commands.think("high", "low")
    in_process.script("1. Look")
    paths = in_process.paths
    held = Conversation(in_process.project, paths, load(paths.settings), Frontend(lambda _: None, nobody, Terminal()))
    with asyncio.Runner() as runner:
        runner.run(held.say("Work", plan=False, think="high"))
        runner.run(held.aclose())
    assert (held.last.start.settings["plan"], held.last.start.settings["think"]) == (True, "low")
