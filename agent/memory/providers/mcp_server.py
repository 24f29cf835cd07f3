"""An MCP memory server, and how its tools are called."""

import contextlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from subprocess import PIPE
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator

from inhouse.agent.mcp.offer import Declined, Failure
from inhouse.hardware.errors import Problem
from inhouse.models import offline

if TYPE_CHECKING:
    from inhouse.agent.sandbox import Running

REMEDY = "Check memory_server in the settings. The server must be installed already: nothing is downloaded."


class ToolUse(BaseModel):
    """This says which of the server's tools does one thing, and with which arguments."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tool: str
    arguments: dict[str, Any] = {}
    """The placeholders {text}, {query}, {scope} and {id} are filled in wherever a string has them."""

    def mentions(self, name: str) -> bool:
        return f"{{{name}}}" in json.dumps(self.arguments)


class ServerSettings(BaseModel):
    """These settings say how to reach a memory server and call its tools.

    The defaults suit the protocol's reference server, whose search matches part of an entity's type.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    command: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    url: str = ""
    key: SecretStr = SecretStr("")
    timeout: float = Field(20, gt=0, allow_inf_nan=False)
    add: ToolUse = ToolUse(
        tool="create_entities",
        arguments={"entities": [{"name": "{scope} {id}", "entityType": "{scope}", "observations": ["{text}"]}]},
    )
    search: ToolUse = ToolUse(tool="search_nodes", arguments={"query": "{scope}"})
    list: ToolUse | None = None
    forget: ToolUse = ToolUse(tool="delete_entities", arguments={"entityNames": ["{scope} {id}"]})

    @model_validator(mode="after")
    def _check_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self


class MemoryServer:
    """The server is started when it is first called, and stopped when `stack` closes."""

    def __init__(self, settings: ServerSettings, lock: Path, stack: contextlib.ExitStack) -> None:
        self.settings = settings
        self._lock = lock
        self._stack = stack

    def call(self, use: ToolUse, **values: str) -> list[Any]:
        """Call a tool, and return the parts of its result, each decoded if it is JSON."""
        call = self._call_tool
        try:
            with FileLock(self._lock):  # Each process has its own copy of a server, and they may share one file.
                result = call(use.tool, _filled(use.arguments, values))
        except Failure as failure:
            raise Problem(f"The memory server {failure}", REMEDY) from failure
        except Declined as declined:
            raise Problem(f"The memory server failed: {str(declined)[:300]}", REMEDY) from declined
        texts = [part.text for part in result.content if part.type == "text"]
        if result.is_error:
            raise Problem(f"The memory server failed: {use.tool}: {' '.join(texts)[:300]}", REMEDY)
        return [decoded(text) for text in texts] or [result.structured_content]

    @cached_property
    def _call_tool(self) -> Callable[[str, Any], Any]:
        """Connect to the server, and return a blocking function that calls one of its tools."""
        from anyio.from_thread import start_blocking_portal

        from inhouse.agent.mcp import connection, pipes, remote

        settings = self.settings
        transport = partial(pipes.transport, self._start)
        if settings.url:
            offline.before_contact(urlsplit(settings.url).hostname or "", "the memory server")
            key = settings.key.get_secret_value()
            transport = partial(remote.transport, settings.url, {"Authorization": f"Bearer {key}"} if key else {}, None)
        portal = self._stack.enter_context(start_blocking_portal())
        server = connection.Connection(transport, settings.timeout, settings.timeout, lambda _: None)
        self._stack.callback(portal.call, server.stop)
        return lambda tool, arguments: portal.call(server.ask, lambda client: client.call_tool(tool, arguments))

    def _start(self) -> "Running":
        """Start the server's process. It keeps the user's own files, so it is not in the sandbox."""
        from mcp.client.stdio import get_default_environment

        from inhouse.agent.sandbox import Running, caches
        from inhouse.agent.sandbox.tiers import on_host

        variables = get_default_environment() | caches.OFFLINE | self.settings.environment
        # Not in the project, where the agent could have left a module for the server to load.
        launch = replace(on_host.supervised(self.settings.command, variables), folder=self._lock.parent)
        return Running(launch, None, PIPE, PIPE, PIPE)


def decoded(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _filled(template: Any, values: Mapping[str, str]) -> Any:
    if isinstance(template, str):
        return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)
    if isinstance(template, dict):
        return {key: _filled(value, values) for key, value in template.items()}
    return [_filled(item, values) for item in template] if isinstance(template, list) else template
