"""The connection to one listed server, for a conversation. Whatever is wrong with it, it warns once."""

import asyncio
import contextlib
import fnmatch
import functools
import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from inhouse.agent.mcp.offer import Declined, Failure, Offer
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools import mcp
from inhouse.agent.tools.definition import ToolDefinition
from inhouse.agent.workspace.disk import replace_file
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.mcp_client import packages
from inhouse.runtime.mcp_client.launcher import ServerLauncher
from inhouse.runtime.mcp_client.listed import ServerConfig, ServerEntry, Tell

if TYPE_CHECKING:
    from inhouse.agent.mcp.connection import Connection

T = TypeVar("T")
START_SECONDS = 30
CALL_SECONDS = 120
SIGN_IN_SECONDS = 330
FORMAT = 1
SIGN_INS = "mcp-sign-ins"


class ServerClient:
    def __init__(
        self,
        entry: ServerEntry,
        server: ServerConfig,
        paths: Paths,
        workspace: Workspace,
        tell: Tell,
        *,
        signs_in: bool = False,
    ) -> None:
        self.name = entry.name
        self.server = server
        self._paths = paths
        self._tell = tell
        self._signs_in = signs_in
        self._stack = contextlib.ExitStack()
        self._starter = ServerLauncher(entry, server, paths, workspace, None, self._stack)
        self._connection: Connection | None = None
        self._warning = ""
        self._has_warned = False
        self.offer: Offer | None = None
        self.tools: list[ToolDefinition] = []
        self.fault = ""
        """This says why the server is left out, if it is."""
        self._secrets = server.env | {f"{name}_key": value.split(" ")[-1] for name, value in _keys(server).items()}
        workspace.masks.learn_variables(self._secrets)

    async def open(self, *, afresh: bool = False) -> None:
        """Learn what it offers, unless that is known."""
        if self.fault or (self.offer and not (self._connection and self._connection.has_changed)):
            return
        try:
            reaches_out = bool(self.server.url) or self._starter.reaches_out
            file = None if reaches_out else self._offer_file
            offer = _cached_offer(file) if file and not afresh and not self.offer else None
            if not offer:
                offer = await self._connected.offer()
                if file:
                    replace_file(file, json.dumps({"format": FORMAT, "offer": asdict(offer)}).encode())
            self.tools = mcp.tools_of(self, self._switched_on(offer), reaches_out=reaches_out)
            self.offer = offer
        except (Failure, Declined, Problem, OSError) as error:
            cause = str(error) if isinstance(error, Failure) else f"failed: {' '.join(str(error).split())[:400]}"
            self.offer = None
            self.tools = []
            self.fault = self._masked(f"{cause}{self._remedy(cause)}")
            self._warning = f"is left out. It {self.fault}"
            await self.stop()
        self._warn_once()

    async def use(self, work: "Callable[[Connection], Awaitable[T]]") -> T:
        try:
            return await work(self._connected)
        except Declined as declined:
            raise ToolError(str(declined)) from declined
        except Failure as failure:
            self._warning = str(failure)
            raise ToolError(f"The server {self.name} {failure}") from failure
        finally:
            self._warn_once()

    def warn(self, text: str) -> None:
        """Keep a warning until the request is over, since worse may follow."""
        self._warning = self._warning or text

    async def move_beside(self, sandbox: Sandbox) -> None:
        if self._starter.neighbour is not sandbox:
            if self.server.command:
                await self.stop()
            self._starter = replace(self._starter, workspace=sandbox.workspace, neighbour=sandbox)
            sandbox.workspace.masks.learn_variables(self._secrets)

    async def stop(self) -> None:
        with self._stack:
            if self._connection:
                await self._connection.stop()

    def _switched_on(self, offer: Offer) -> Offer:
        """Return the offer without the tools that the entry switches off."""
        names = mcp.named(offer.tools).keys()
        for pattern in self.server.disabled_tools:
            if not fnmatch.filter(map(str.lower, names), pattern.lower()):
                self.warn(f"has no tool {pattern}, which its entry switches off.")
        off = [name for name in names if not self.server.offers(name)]
        return replace(
            offer, tools=[tool for tool in offer.tools if not (isinstance(tool, dict) and tool.get("name") in off)]
        )

    def _warn_once(self) -> None:
        if self._warning and not self._has_warned:
            self._has_warned = True
            self._tell(self._masked(f"The MCP server {self.name} {self._warning}"))

    def _masked(self, text: str) -> str:
        return self._starter.workspace.masks.masked(text)

    def _remedy(self, cause: str) -> str:
        if "sign in" in cause:
            return f"\nRun: inhouse mcp add {self.name}"
        if packages.wanted(self.server) and not self._starter.installed:
            return f"\nA run downloads nothing. To install it, run: inhouse mcp add {self.name}"
        return ""

    @functools.cached_property
    def _offer_file(self) -> Path | None:
        """Return the file that caches what the server offers.

        An installed copy that reaches nothing outside offers the same each time, so it can start at first use.
        """
        folder = self._starter.installed
        if not folder:
            return None
        root = self._starter.workspace.root
        server = self.server
        key = repr((folder, (folder / packages.RECORD).stat().st_mtime_ns, root, server.args, server.env, server.cwd))
        return self._paths.cache / "mcp" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"

    @property
    def _connected(self) -> "Connection":
        if self._connection:
            return self._connection
        from inhouse.agent.mcp import connection, pipes, remote

        server = self.server
        transport = functools.partial(pipes.transport, lambda: self._starter.start())
        start_seconds = server.seconds or START_SECONDS
        if server.url:
            store = self._paths.data / SIGN_INS
            auth = None if _keys(server) else remote.signed_in(server.url, store, in_browser=self._signs_in)
            transport = functools.partial(
                remote.transport, server.url, server.headers, auth, legacy=server.type == "sse"
            )
            if auth and self._signs_in:
                start_seconds = SIGN_IN_SECONDS
        self._connection = connection.Connection(transport, start_seconds, server.seconds or CALL_SECONDS, self.warn)
        return self._connection


def sign_out(paths: Paths, url: str) -> None:
    if (paths.data / SIGN_INS).exists():
        from inhouse.agent.mcp import remote

        asyncio.run(remote.signed_in(url, paths.data / SIGN_INS).delete_tokens(revoke=False))


def _keys(server: ServerConfig) -> dict[str, str]:
    return {name: value for name, value in server.headers.items() if any(w in name.lower() for w in ("auth", "key"))}


def _cached_offer(file: Path) -> Offer | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if (stored := json.loads(file.read_bytes()))["format"] == FORMAT:
            return Offer(**stored["offer"])
    return None
