"""A connection to an MCP memory server, and how its tools are called."""

import contextlib
import json
import re
import tempfile
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator

from inhouse.hardware.errors import Problem
from inhouse.models import offline

NO_DOWNLOADS = {"npm_config_offline": "true", "UV_OFFLINE": "1"}
"""So that npx and uvx start an installed copy, or fail at once."""


class ToolUse(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tool: str
    arguments: dict[str, Any] = {}
    """In their strings {text}, {query}, {scope} and {id} are filled in."""

    def mentions(self, name: str) -> bool:
        return f"{{{name}}}" in json.dumps(self.arguments)


class ServerSettings(BaseModel):
    """The tools' defaults suit the protocol's reference server, whose search matches part of an entity's type."""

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
    def _one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self


class Server:
    """Started when it is first called, and stopped when `stack` closes."""

    def __init__(self, settings: ServerSettings, lock: Path, stack: contextlib.ExitStack) -> None:
        self.settings, self._lock, self._stack = settings, lock, stack
        self._log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115

    def call(self, use: ToolUse, **values: str) -> list[Any]:
        """The result's parts, each decoded if it is JSON."""
        try:
            call = self._connection
            with FileLock(self._lock):  # Each process has its own copy of a server, and they may share one file.
                result = call(use.tool, _filled(use.arguments, values))
        except offline.Refused:
            raise
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            raise self._problem(str(cause) or type(cause).__name__) from error
        texts = [part.text for part in result.content if part.type == "text"]
        if result.is_error:
            raise self._problem(f"{use.tool}: {' '.join(texts)}")
        return [decoded(text) for text in texts] or [result.structured_content]

    @cached_property
    def _connection(self) -> Callable[[str, Any], Any]:
        from anyio.from_thread import start_blocking_portal
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        settings, enter = self.settings, self._stack.enter_context
        portal = enter(start_blocking_portal())
        if settings.url:
            key = settings.key.get_secret_value()
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            http = offline.http_client(settings.url, "the memory server", headers=headers, timeout=settings.timeout)
            transport = streamable_http_client(settings.url, http_client=enter(portal.wrap_async_context_manager(http)))
        else:
            program, *arguments = settings.command
            environment = NO_DOWNLOADS | settings.environment
            # Not in the project, where the agent could have left a module for the server to load.
            start = StdioServerParameters(command=program, args=arguments, env=environment, cwd=self._lock.parent)
            transport = stdio_client(start, self._log)
        client = enter(portal.wrap_async_context_manager(Client(transport, read_timeout_seconds=settings.timeout)))
        return lambda tool, arguments: portal.call(client.call_tool, tool, arguments)

    def _problem(self, cause: str) -> Problem:
        self._log.seek(0)
        said = " ".join(self._log.read().split())[-400:]
        return Problem(
            f"The memory server failed: {cause[:300]}" + (f"\nIt said: {said}" if said else ""),
            "Check memory_server in the settings. The server must be installed already: nothing is downloaded.",
        )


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
