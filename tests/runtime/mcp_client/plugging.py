"""Servers beside a real sandbox, and calls to them as the loop would make them."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

from inhouse.agent.tools import builtin
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.image_store import ImageStore
from inhouse.agent.user import nobody
from inhouse.runtime.config import sandbox
from inhouse.runtime.config.rules import workspace_at
from inhouse.runtime.mcp_client.servers import Servers
from inhouse.serving.chat import Call
from tests.calling import run_call
from tests.scripted import PATIENCE

SERVER = str(Path(__file__).with_name("server.py"))


def local(*mode, **more):
    return {"command": sys.executable, "args": ["-IS", SERVER, *mode], "timeout": PATIENCE} | more


def write_list(file, **servers):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"mcpServers": servers}))


class Plugs:
    def __init__(self, inhouse, entries, ask, yes):
        self.warnings, self.paths, root = [], inhouse.paths, inhouse.project.resolve()
        self.guard = sandbox.guard_for(workspace_at(root, self.paths), self.paths, lambda _: None, yes=yes)
        self.servers = Servers(self.paths, root, self.warnings.append, entries)
        images = ImageStore(self.paths.sessions, "plugs")
        self.context, self.runner = ToolContext(self.guard, PATIENCE, 16000, ask=ask, images=images), asyncio.Runner()

    def next_turn(self):
        self.tools = {tool.name: tool for tool in self.runner.run(self.servers.tools(self.guard.sandbox))}
        print(*self.warnings, sep="\n")  # Shown when a test fails.

    def __call__(self, tool, /, **arguments):
        output, failed = self.runner.run(run_call(self.context, Call(tool, arguments), {**builtin.TOOLS, **self.tools}))
        return "Error: " * failed + output


@contextlib.contextmanager
def plugged(inhouse, ask=nobody, yes=False, **entries):
    plugs = Plugs(inhouse, entries, ask, yes)
    with contextlib.closing(plugs.guard), plugs.runner:
        try:
            plugs.next_turn()
            yield plugs
        finally:
            plugs.runner.run(plugs.servers.aclose())
