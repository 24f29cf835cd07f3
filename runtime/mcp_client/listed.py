"""The files that list servers, in the `mcpServers` JSON that other agents read too."""

import json
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator

from inhouse.agent.rules import typos
from inhouse.agent.rules.files import (
    PROJECT_FOLDER,
    PROJECT_SERVERS,
    is_present,
    reading,
    settings_text,
    without_repeats,
)
from inhouse.agent.rules.policy import Level
from inhouse.agent.rules.rule import SandboxSettings
from inhouse.agent.text.durations import timeout_seconds
from inhouse.agent.tools.mcp import plain
from inhouse.agent.workspace.disk import replace_file
from inhouse.hardware.errors import UsageProblem
from inhouse.models import shipped
from inhouse.runtime.config.paths import ORGANISATION, Paths
from inhouse.runtime.config.rules import configured_folders
from inhouse.runtime.config.trust import is_trusted
from inhouse.runtime.mcp_client import switches

FILE = "mcp.json"
FORMAT = 1
NAME_LENGTH = 32
VARIABLE = re.compile(r"\$\{(?:env:)?([\w:-]+?)(?::-([^}]*))?\}")
STRING = r'("(?:\\.|[^"\\])*")'
COMMENT = re.compile(rf"(?s){STRING}|//[^\n]*|/\*.*?\*/")
LAST_COMMA = re.compile(rf"{STRING}|,(?=\s*[\]}}])")
Tell = Callable[[str], None]
ToolNames = tuple[Annotated[str, AfterValidator(typos.check_pattern)], ...]


class ServerConfig(BaseModel):
    """One server's settings. Keys that only other programs know are ignored."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    type: str = ""
    headers: dict[str, str] = {}
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    disabled: bool = False
    disabled_tools: ToolNames = Field((), alias="disabledTools")
    enabled_tools: ToolNames = Field(("*",), alias="enabledTools")
    sandbox: SandboxSettings | Literal[False] = Field(default_factory=SandboxSettings)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("it needs either a command or a url")
        if self.url and not (re.match("(?i)https?://", self.url) and urlsplit(self.url).hostname):
            raise ValueError("its url must begin with http:// or https:// and a host")
        return self

    def offers(self, tool: str) -> bool:
        """Say whether the entry lets the agent have a tool, given by the server's own name for it."""

        def is_among(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(tool.lower(), pattern.lower()) for pattern in patterns)

        return is_among(self.enabled_tools) and not is_among(self.disabled_tools)

    @property
    def seconds(self) -> float | None:
        """Return the timeout in seconds. Some programs give it in milliseconds."""
        return timeout_seconds(self.timeout) if self.timeout else None


@dataclass(frozen=True)
class ServerEntry:
    name: str
    raw: Any
    """This is the entry as it is written."""
    file: Path | None = None
    level: Level = Level.USER
    is_trusted: bool = True

    @property
    def tidied(self) -> Any:
        """Return the entry without the liberties that other programs allow. Raise ValueError if it is wrong."""
        if not isinstance(self.raw, dict):
            return self.raw
        raw = switches.tidied(self.raw)
        env = raw.get("env")
        if isinstance(env, dict):
            raw["env"] = {name: json.dumps(value) if isinstance(value, bool) else value for name, value in env.items()}
        line = raw.get("command")
        if isinstance(line, str) and re.match(r"[\w.-]+ ", line) and not raw.get("args"):
            raw["command"], *raw["args"] = [line] if os.path.exists(line) else shlex.split(line)
        return raw

    @property
    def server(self) -> ServerConfig:
        """Return the settings with their variables left as they are written. Raise ValueError if they are wrong."""
        return _validated(self.tidied)

    def expanded(self, folder: Path) -> ServerConfig:
        """Return the settings with their variables filled in. Raise ValueError if they are wrong."""
        return _validated(_expanded(self.tidied, {**os.environ, "workspaceFolder": str(folder)}))

    @property
    def is_disabled(self) -> bool:
        return switches.is_off(self.raw)


def prefix(name: str) -> str:
    """Return the prefix of the server's tools. It never holds two underscores, since those end it."""
    return re.sub("_+", "_", plain(name))[:NAME_LENGTH].strip("_") or "server"


def of_user(paths: Paths, tell: Tell) -> dict[str, ServerEntry]:
    return _entries(paths.config / FILE, tell) or {}


def imposed(folder: Path) -> dict[str, ServerEntry]:
    """Return the servers in an organisation's folder. Raise a Problem if the file or an entry in it is wrong."""
    file = folder / FILE
    entries = {name: ServerEntry(name, raw, file, Level.ORGANISATION) for name, raw in by_prefix(read(file)).items()}
    for name, entry in entries.items():
        try:
            if not entry.is_disabled:
                _validated(entry.tidied)
        except ValueError as error:
            cause = f"The server {name} in {file} is wrong: {error}."
            raise UsageProblem(cause, "Ask your administrator to fix it.") from error
    return entries


def everything(paths: Paths, folder: Path, tell: Tell, more: Mapping[str, Any] = {}) -> dict[str, ServerEntry]:
    """Return a bundle's, the project's, the user's, `more` and the organisation's.

    Of two with one name, the later counts if it is trusted. A trusted file that cannot be read might switch off
    any server before it, so those are left out too.
    """
    files = []
    if bundled := shipped.find("mcp", FILE):
        files.append((bundled, Level.DEFAULT, True))
    for project in configured_folders(folder):
        for file in filter(is_present, (project / PROJECT_SERVERS, project / PROJECT_FOLDER / FILE)):
            files.append((file, Level.PROJECT, is_trusted(paths, project)))
    found = dict[str, ServerEntry]()
    for file, level, trusted in (*files, (paths.config / FILE, Level.USER, True)):
        own = _entries(file, tell, level, trusted)
        if not trusted:
            found = (own or {}) | found
        elif own is not None:
            found |= own
        elif found:
            tell(f"{file} might switch off {', '.join(found)}, so they are left out too.")
            found = {}
    given = {prefix(name): ServerEntry(prefix(name), raw) for name, raw in more.items()}
    return found | given | imposed(ORGANISATION)


def read(file: Path, *, foreign: bool = False) -> dict[str, Any]:
    """Return the whole document, in which `servers_in` finds the list.

    A `foreign` one, which we never write back, may have comments.
    """
    if not is_present(file):
        return {"format": FORMAT, "mcpServers": {}}
    with reading(file, f"{shipped.MANUAL}/extending.md describes the format."):
        text = settings_text(file)
        text = LAST_COMMA.sub(r"\1", COMMENT.sub(r"\1", text)) if foreign else text
        document = json.loads(text.strip() or "{}", object_pairs_hook=without_repeats)
        if not isinstance(document, dict) or not isinstance(servers_in(document), dict):
            raise ValueError('it must hold {"mcpServers": {"NAME": {...}}}')
        if document.get("format", FORMAT) != FORMAT:
            raise ValueError("its format is one that this inhouse does not know")
        typos.check_spelling(document, ["mcpServers"])
        for name in servers_in(document):
            typos.check_pattern(name)
        switches.named_off(document)
    return document


def by_prefix(document: dict[str, Any], more_off: Sequence[str] = ()) -> dict[str, Any]:
    """Return a document's entries, with those that it or `more_off` switches off by name marked as disabled."""
    servers = servers_in(document)
    off = {prefix(name) for name in (*switches.named_off(document), *more_off)}
    off |= {prefix(name) for name, raw in servers.items() if switches.is_off(raw)}
    found = {prefix(name): raw for name, raw in servers.items()}
    for name in off & found.keys():
        if isinstance(found[name], dict) and not switches.is_off(found[name]):
            found[name] = found[name] | {"disabled": True}
    return found


def servers_in(document: dict[str, Any]) -> Any:
    return document.setdefault("servers" if "servers" in document else "mcpServers", {})


def store(file: Path, name: str, raw: Any) -> None:
    """Write one entry, or remove it if `raw` is None.

    All else in the file stays. A new file is private, since it may hold keys.
    """
    document = read(file)
    servers = servers_in(document)
    for old in [old for old in servers if prefix(old) == name]:
        del servers[old]
    if raw is not None:
        servers[name] = raw
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    replace_file(file.resolve(), text.encode(errors="backslashreplace"), None if file.exists() else 0o600)


def _entries(file: Path, tell: Tell, level: Level = Level.USER, trusted: bool = True) -> dict[str, ServerEntry] | None:
    """Return a file's entries, or None if it cannot be read."""
    try:
        off = switches.named_off_for_claude(file.parent) if file.name == PROJECT_SERVERS else []
        return {name: ServerEntry(name, raw, file, level, trusted) for name, raw in by_prefix(read(file), off).items()}
    except UsageProblem as problem:
        tell(f"{problem.cause} Its servers are left out.")
        return None


def _validated(raw: Any) -> ServerConfig:
    try:
        return ServerConfig.model_validate(raw)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"] if part != SandboxSettings.__name__)
        message = first["msg"].removeprefix("Value error, ")
        raise ValueError(f"{place}: {message}" if place else message) from None


def _expanded(value: Any, variables: Mapping[str, str], depth: int = 3) -> Any:
    def one(found: re.Match[str]) -> str:
        text = variables.get(found[1]) or found[2]
        if text is None and found[1] not in variables:
            raise ValueError(f"the variable {found[1]} is not set")
        return text or ""

    if isinstance(value, dict) and depth:
        return {key: _expanded(item, variables, depth - 1) for key, item in value.items()}
    if isinstance(value, list) and depth:
        return [_expanded(item, variables, depth - 1) for item in value]
    return VARIABLE.sub(one, value) if isinstance(value, str) else value
