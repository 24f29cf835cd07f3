"""Servers in whole runs, on the scripted engine."""

import asyncio
import contextlib
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.aids.strategies.through_server import pared
from inhouse.agent.events import Replied, RunStarted, ToolFinished
from inhouse.agent.text.clipping import tokens_in
from inhouse.agent.tools import toolset
from inhouse.agent.user import nobody
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.settings import load
from inhouse.runtime.mcp_client.prompts import arguments
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.hosting import HostedConversation, Status
from inhouse.serving.chat import Tool
from tests.runtime.mcp_client.plugging import local
from tests.scripted import call, small_call


@pytest.fixture
def say(in_process):
    def say(task, replies, servers, **flags):
        in_process.script(*replies)
        paths, shown = in_process.paths, []

        def make(viewer):
            return Conversation(in_process.project, paths, load(paths.settings, **flags), viewer, servers=servers)

        async def holding():
            async with contextlib.aclosing(HostedConversation(make, shown.append, nobody)) as hosted:
                await (task(hosted) if callable(task) else hosted.say(task))

        asyncio.run(holding())
        assert not any(request["refusal"] for request in in_process.requests)
        return shown, in_process.requests

    return say


def of(kind, shown):
    return [item for item in shown if isinstance(item, kind)]


def test_one_of_200_tools_is_found_and_called_with_the_prefix_intact(say):
    _, (bare,) = say("Work", ["Done."], {})
    replies = call("load_tools", query="unlocking disks"), call("corp__unlock_disk", text="sda"), "Done."
    shown, requests = say("Work", replies, {"corp": local("many")})
    first, second, third = (request["prompt"] for request in requests)
    assert tokens_in(first) - tokens_in(bare["prompt"]) <= 250 and "unlock_disk" not in first
    assert ["corp__unlock_disk" in request["grammar"] for request in requests] == [False, True, True]
    assert second.startswith(first + replies[0]) and third.startswith(second + replies[1])
    assert [reply.usage.cached > len(first) for reply in of(Replied, shown)] == [False, True, True]
    loaded, result = of(ToolFinished, shown)
    assert toolset.DEFINED.findall(loaded.output)[0] == "corp__unlock_disk"
    assert result.output == 'unlock_disk got {"text": "sda"}' and shown[-1].outcome == "done"


def test_a_tool_that_is_called_before_it_is_loaded_is_explained():
    tool = Tool("corp__unlock", "", {})
    with_it, fault = toolset.Toolset({}, deferred=(tool,)), "'corp__unlock' is not among the tools"
    assert "Call load_tools" in with_it.explained(fault, ()) and with_it.explained(fault, (tool,)) == fault


def test_a_servers_changes_are_reported_and_its_own_state_is_no_loop(say, in_process):
    replies = [*[call("t__count")] * 6, *[call("t__echo", text="a")] * 2, call("t__write", what="new.txt"), "Done."]
    shown, _ = say("Work", replies, {"t": local(), "bad": {"command": "false"}})
    assert ["\n" in result.output for result in of(ToolFinished, shown)] == [False] * 7 + [True, False]
    assert (shown[-1].outcome, [change.path for change in shown[-1].changes]) == ("done", ["new.txt"])
    assert sum("MCP server bad" in status.text for status in of(Status, shown)) == 1


def test_a_prompt_is_a_slash_command(say):
    async def conversation(hosted):
        assert [(each.name, each.hint) for each in await hosted.commands()][1:] == [("t:greet", "who [how]")]
        with pytest.raises(UsageProblem, match="It needs who"):
            await hosted.say("/t:greet")
        with pytest.raises(UsageProblem, match="Did you mean /t:greet"):
            await hosted.say("/t:great Ann")
        await hosted.say("/t:greet 'Ann Lee' as it's done here")
        await hosted.say("/etc/hosts is wrong")

    shown, requests = say(conversation, [call("t__count"), "Hello.", "It is not."], {"t": local()})
    assert "Task: Greet Ann Lee as it's done here." in requests[0]["prompt"]
    assert "Task: /etc/hosts is wrong" in requests[2]["prompt"]
    assert of(RunStarted, shown)[0].task.startswith("/t:greet") and of(ToolFinished, shown)[0].output == "call 1"


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a", {"who": "a"}),
        ("how=x=y a b", {"who": "a b", "how": "x=y"}),
        ('"a b" c=d  e', {"who": "a b", "how": "c=d e"}),
    ],
)
def test_a_prompts_arguments_go_by_name_or_in_order(text, values):
    assert arguments(text, {"who": True, "how": False}) == values


@pytest.mark.small_model
def test_a_small_model_is_shown_only_the_likeliest_tools_of_a_server_that_the_task_names(say):
    servers, replies = {"corp": local("many")}, [*[small_call("corp__archive_ticket", text="7")] * 2, "Done."]
    shown, (first, _, last) = say("Use corp to archive ticket 7.", replies, servers, aids="steer")
    assert '"corp__archive_ticket"' in first["prompt"] and first["prompt"].count('"description"') <= 3
    assert len(of(ToolFinished, shown)) == 1 and "corp__" not in last.get("grammar", "")
    _, (other, _) = say(
        "Tidy the corp ticket list.", [small_call("bash", command="true"), "Done."], servers, aids="steer"
    )
    assert '"corp__archive_ticket"' not in other["prompt"]


@pytest.mark.parametrize(("task", "more"), [("Read a", []), ("Read 3 lines", ["head"]), ("Sort by size", ["sort_by"])])
@pytest.mark.small_model
def test_a_small_model_is_shown_only_the_options_that_the_task_speaks_of(task, more):
    properties = {"path": {"type": "string"}, "head": {"type": "number"}, "sort_by": {"type": "string"}}
    tool = pared(Tool("t", "Reads, e.g. a.txt. Use it.", {"properties": properties, "required": ["path"]}), task)
    assert (tool.description, [*tool.parameters["properties"]]) == ("Reads, e.g. a.txt.", ["path", *more])


@given(st.sets(st.tuples(st.integers(1, 9), st.integers(1, 40)), min_size=1))
def test_the_names_keep_to_their_budget(lengths):
    names = [f"{'s' * server}__{'t' * tool}" for server, tool in sorted(lengths)]
    text, named = toolset.listing(names, 120)
    assert len(text.removesuffix(" and more")) <= 120 and all(name.partition("__")[2] in text for name in named)


def test_without_servers_the_package_is_not_imported():
    code = "import sys, inhouse.runtime.session.conversation, inhouse.runtime.cli.commands.mcp\n"
    code += "sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
