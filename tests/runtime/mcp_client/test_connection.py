"""Slow calls, progress and changing lists, against the package's own server on the current protocol."""

import asyncio
from types import SimpleNamespace

import pytest
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

from inhouse.agent.mcp import connection
from inhouse.agent.mcp.connection import Cancelled, Connection
from inhouse.agent.tools.mcp import result_text
from tests.scripted import PATIENCE


def talk(server, conversation, call_seconds=PATIENCE):
    """Run a conversation with a server, and return how often the server was started."""
    starts = []

    def start(listener):
        starts.append(listener)
        return server

    async def run():
        link = Connection(start, PATIENCE, call_seconds, print)
        try:
            async with asyncio.timeout(PATIENCE):
                await conversation(link)
        finally:
            await link.stop()

    asyncio.run(run())
    return len(starts)


def test_slow_calls_are_cancelled_and_their_server_goes_on():
    server = MCPServer("slow")
    cancellations = asyncio.Queue()

    @server.tool()
    async def wait() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            cancellations.put_nowait(None)

    async def conversation(link):
        for _ in range(4):
            with pytest.raises(Cancelled):
                await link.call_tool("wait", {})
            await cancellations.get()

    assert talk(server, conversation, call_seconds=0.3) == 1


def test_progress_extends_a_deadline_but_not_for_ever(monkeypatch):
    server = MCPServer("busy")
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(connection, "time", SimpleNamespace(monotonic=lambda: clock.now))
    deadline = connection.Deadline(120)
    monkeypatch.setattr(connection, "Deadline", lambda _: deadline)

    @server.tool()
    async def build(context: Context) -> str:
        for now in (100, 200):
            clock.now = now
            await context.report_progress(now)
            while deadline.seconds_left != 120:
                await asyncio.sleep(0)
        return "built"

    async def conversation(link):
        assert (await link.call_tool("build", {})).content[0].text == "built"
        clock.now = 4000
        await deadline.extend(1, None, None)
        assert deadline.seconds_left < 0

    talk(server, conversation)


def test_a_new_tool_is_announced_through_a_subscription():
    server = MCPServer("growing")

    @server.tool()
    async def grow(context: Context) -> None:
        server.tool("grown")(lambda: "new")
        await context.notify_tools_changed()

    async def conversation(link):
        assert await link.ask(lambda client: asyncio.sleep(0, client.protocol_version)) >= "2026-07-28"
        assert (len((await link.offer()).tools), link.has_changed) == (1, False)
        await link.call_tool("grow", {})
        while not link.has_changed:
            await asyncio.sleep(0)
        assert [tool["name"] for tool in (await link.offer()).tools] == ["grow", "grown"]

    talk(server, conversation)


@pytest.mark.parametrize(
    ("texts", "structured", "shown"),
    [
        (["Found 2 hosts."], {"hosts": ["é", "b"]}, 'Found 2 hosts.\n{"hosts": ["é", "b"]}'),
        ([], {"hosts": []}, '{"hosts": []}'),
        (['{\n  "a": 1,\n  "b": 2\n}'], {"b": 2, "a": 1}, '{\n  "a": 1,\n  "b": 2\n}'),
        (["sent"], {"result": "sent"}, "sent"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
        (["plain"], None, "plain"),
    ],
)
def test_structured_content_is_shown_unless_the_text_has_it(texts, structured, shown):
    assert result_text(texts, structured) == shown
