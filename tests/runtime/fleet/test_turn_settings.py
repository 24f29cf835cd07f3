"""What a turn, the console or a client of the server may change of the settings that an organisation has locked."""

import asyncio
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from inhouse.agent.user import nobody
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.api.served_models import ServedModels
from inhouse.runtime.config.settings import load
from inhouse.runtime.console.site import Site
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.session import commands
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend


def settings_of_turn(in_process, **changed):
    in_process.script("1. Look")
    paths = in_process.paths
    held = Conversation(in_process.project, paths, load(paths.settings), Frontend(lambda _: None, nobody, Terminal()))
    with asyncio.Runner() as runner:
        runner.run(held.say("Work", **changed))
        runner.run(held.aclose())
    return held.last.start.settings


def test_a_turn_cannot_lift_a_lock_on_planning_or_thinking(in_process, impose):
    impose({"settings.toml": 'plan = true\nthink = "low"'})
    with pytest.raises(UsageProblem, match="think is locked"):
        commands.think("high", "low")
    settings = settings_of_turn(in_process, plan=False, think="high")
    assert (settings["plan"], settings["think"]) == (True, "low")


def test_a_turn_may_be_planned_although_planning_is_locked_off(in_process, impose):
    impose({"settings.toml": "plan = false"})
    assert settings_of_turn(in_process, plan=True)["plan"]


def test_the_console_does_not_put_a_local_model_in_place_of_a_locked_endpoint(in_process, impose):
    impose({"settings.toml": 'endpoint = "http://127.0.0.1:9/v1"'})
    provisioner = Mock(paths=in_process.paths, settings=load(in_process.paths.settings))
    site = Site(provisioner, {}, Mock(), Mock(), Mock(), None)
    with pytest.raises(UsageProblem, match="endpoint is locked"):
        site._make_conversation(Mock(), Mock(model="local"), [], Mock())


def test_the_server_offers_no_other_model_than_a_locked_one(impose):
    other = SimpleNamespace(name="other")
    provisioner = Mock(**{"chooser.stored_candidates.return_value": [Mock(entry=other)]})
    models = ServedModels(Mock(), provisioner, Mock())
    assert models.stored() == {"other": other}
    impose({"settings.toml": 'model = "first"'})
    assert models.stored() == {}
