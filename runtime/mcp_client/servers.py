"""All the servers of one conversation. With none listed, this costs a look for four files."""

import asyncio
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inhouse.agent.extensions.slash import Command
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.definition import ToolDefinition
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_at
from inhouse.runtime.mcp_client import listed, prompts
from inhouse.runtime.mcp_client.client import ServerClient
from inhouse.runtime.mcp_client.listed import Tell


class Servers:
    def __init__(self, paths: Paths, folder: Path, tell: Tell, more: Mapping[str, Any]) -> None:
        """The entries in `more` come from an editor or a program, and override all but the organisation's."""
        self._paths = paths
        self._folder = folder
        self._tell = tell
        self._more = more
        self._made: list[ServerClient] = []

    async def tools(self, sandbox: Sandbox) -> list[ToolDefinition]:
        """Start the servers beside the agent's sandbox, and return their tools."""
        for server in self._all:
            await server.move_beside(sandbox)
        await asyncio.gather(*(server.open() for server in self._all))
        return [tool for server in self._all for tool in server.tools]

    async def commands(self, beginning: str = "") -> list[Command]:
        """Return the servers' prompts as commands.

        Given the `beginning` of a name, only the server that it could belong to is asked.
        """
        servers = [server for server in self._all if not beginning or beginning.startswith(f"{server.name}:")]
        await asyncio.gather(*(server.open() for server in servers))
        return [command for server in servers for command in prompts.commands(server)]

    async def aclose(self) -> None:
        await asyncio.gather(*(server.stop() for server in self._made))

    @functools.cached_property
    def _all(self) -> list[ServerClient]:
        found = listed.everything(self._paths, self._folder, self._tell, self._more)
        entries = [entry for entry in found.values() if not entry.is_disabled]
        for file in dict.fromkeys(entry.file for entry in entries if not entry.is_trusted):
            self._tell(f"{file} is not trusted, so its servers are left out. Once you have read it, run: inhouse trust")
        for entry in filter(lambda entry: entry.is_trusted, entries):
            try:
                server = entry.expanded(self._folder)
            except ValueError as error:
                place = f" in {entry.file}" if entry.file else ""
                self._tell(f"The MCP server {entry.name}{place} is left out: {error}.")
                continue
            self._made.append(
                ServerClient(entry, server, self._paths, workspace_at(self._folder, self._paths), self._tell)
            )
        return self._made
