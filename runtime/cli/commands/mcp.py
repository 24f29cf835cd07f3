"""inhouse mcp add, list and remove"""

import asyncio
import contextlib
import json
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from inhouse.agent.rules.files import PROJECT_FOLDER
from inhouse.agent.rules.policy import Level
from inhouse.agent.secrets.masks import Masks
from inhouse.agent.workspace.files import Workspace
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models import shipped
from inhouse.runtime.config import trust
from inhouse.runtime.config.paths import ORGANISATION, Paths, locate
from inhouse.runtime.config.rules import project_at, workspace_at
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal, counted
from inhouse.runtime.mcp_client import browser, listed, packages, prompts
from inhouse.runtime.mcp_client.client import ServerClient, sign_out
from inhouse.runtime.mcp_client.listed import ServerConfig, ServerEntry

FORMAT = 1
terminal = Terminal()


def entry_of(words: Sequence[str], variables: Sequence[str], headers: Sequence[str], grants: Any) -> dict[str, Any]:
    """Return a server's entry from the command line. It has only what was given."""
    raw: dict[str, Any] = {"env": _pairs(variables, "=", "--env"), "headers": _pairs(headers, ":", "--header")}
    if words and re.match("(?i)https?://", words[0]):
        if words[1:] or variables or grants != {}:
            raise UsageProblem("A server at a URL takes no arguments, variables or grants.", "Give only --header.")
        raw = {"type": "sse" if words[0].endswith("/sse") else "http", "url": words[0]} | raw
    elif words:
        if headers:
            raise UsageProblem("--header is for a server at a URL.", "Give a command its keys with --env.")
        raw = {"command": words[0], "args": list(words[1:])} | raw
    return {key: value for key, value in (raw | {"sandbox": grants}).items() if value or value is False}


def add(name: str, raw: dict[str, Any], *, project: bool) -> None:
    paths = _paths()
    here = Path.cwd().resolve()
    if name != listed.prefix(name):
        raise UsageProblem(f"{name!r} cannot begin the names of tools.", f"Call it {listed.prefix(name)}.")
    known = listed.everything(paths, here, terminal.note).get(name)
    if not raw.keys() & {"command", "url"}:
        if known and not raw:
            _prepare(known, paths, here)
            return
        if name != browser.NAME:
            example = "inhouse mcp add files -- npx -y @modelcontextprotocol/server-filesystem ."
            raise UsageProblem(f"The server {name} needs a command or a URL.", f"Give one, as in: {example}")
        raw = browser.entry() | raw
    _add(name, raw, paths, here, project)


def add_from(file: Path, name: str, *, project: bool) -> None:
    paths = _paths()
    here = Path.cwd().resolve()
    failed = []
    found = listed.by_prefix(listed.read(file, foreign=True))
    chosen = {own: raw for own, raw in found.items() if name in ("", own)}
    if not chosen:
        raise UsageProblem(f"{file} lists no server {name}".strip() + ".", "Name a file with mcpServers in it.")
    for own, raw in chosen.items():
        try:
            _add(own, raw, paths, here, project)
        except Problem as problem:
            terminal.note(str(problem), "red")
            failed.append(own)
    if failed:
        raise Problem(f"Not added: {', '.join(failed)}.", f"Fix each, and run: inhouse mcp add NAME --from {file}")


def remove(name: str) -> None:
    paths = _paths()
    here = Path.cwd().resolve()
    found = listed.everything(paths, here, terminal.note)
    entry = found.get(name)
    if not entry or not entry.file:
        raise UsageProblem(f"There is no server called {name}.", f"There are: {', '.join(found) or 'none'}")
    _require_own(name)
    if entry.level == Level.DEFAULT:
        raise UsageProblem(f"{name} came with the bundle.", f'List it as {{"disabled": true}} in your {listed.FILE}.')
    _store(paths, entry.file, name, None)
    others = map(_package_folder, listed.everything(paths, here, lambda _: None).values())
    folder = _package_folder(entry)
    if entry.level == Level.USER and folder and folder not in others:
        shutil.rmtree(packages.home(paths) / folder, ignore_errors=True)
    with contextlib.suppress(ValueError):  # Only its address: a header's variable need not be set.
        if url := replace(entry, raw=entry.server.model_dump(include={"command", "url"})).expanded(here).url:
            sign_out(paths, url)
    terminal.result(f"Removed {name} from {entry.file}.")


def show(*, with_tools: bool, as_json: bool) -> int:
    paths = _paths()
    here = Path.cwd().resolve()
    masks = Masks()
    rows = [
        _row(entry, paths, here, masks, with_tools) for entry in listed.everything(paths, here, terminal.note).values()
    ]
    if as_json:
        print(json.dumps({"format": FORMAT, "servers": rows}, indent=2))
    elif not rows:
        terminal.result("No servers are listed. To add one, see: inhouse mcp add --help")
    else:
        for row in rows:
            terminal.coloured((f"{row['name']}: ", "bold"), (row["state"], "yellow" if row["fault"] else "green"))
            for line in filter(None, (row["runs"], row["file"], *row["tools"], *row["prompts"])):
                terminal.result(f"  {line}")
    return int(with_tools and any(row["fault"] for row in rows))


def _row(entry: ServerEntry, paths: Paths, here: Path, masks: Masks, starts: bool) -> dict[str, Any]:
    row = {"name": entry.name, "file": str(entry.file), "runs": "", "tools": [], "prompts": [], "fault": True}
    if entry.is_disabled:
        return row | {"state": "disabled", "fault": False}
    try:
        server = entry.expanded(here)
    except ValueError as error:
        return row | {"state": f"wrong: {error}"}
    address = urlsplit(server.url)
    shown = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"
    row["runs"] = masks.masked(
        shown if server.url else shlex.join([server.command, *map(str, entry.tidied.get("args", ()))])
    )
    if not entry.is_trusted:
        return row | {"state": "not trusted. Once you have read its file, run: inhouse trust"}
    if starts:
        tried = _try_server(entry, server, paths, here, signs_in=False)
        if tried.fault:
            return row | {"state": tried.fault}
        row["tools"] = [tool.name for tool in tried.tools]
        row["prompts"] = [f"/{each.name} {each.hint}".strip() for each in prompts.commands(tried)]
    else:
        package = packages.wanted(server)
        if package and not packages.find(package, paths):
            return row | {"state": f"not installed. Run: inhouse mcp add {entry.name}"}
    return row | {"state": _place(server), "fault": False}


def _place(server: ServerConfig) -> str:
    if server.url or not server.sandbox:
        return "remote" if server.url else "outside the sandbox"
    grants = [name for name in ("network", "hosts", "ports", "read", "write") if getattr(server.sandbox, name)]
    return f"in the sandbox, granted {', '.join(grants)}" if grants else "in the sandbox"


def _add(name: str, raw: Any, paths: Paths, here: Path, project: bool) -> None:
    file = project_at(here) / PROJECT_FOLDER / listed.FILE if project else paths.config / listed.FILE
    _require_own(name)
    listed.read(file)
    _prepare(ServerEntry(name, raw, file, Level.PROJECT if project else Level.USER), paths, here)
    _store(paths, file, name, raw)
    terminal.result(f"Listed in {file}.")


def _require_own(name: str) -> None:
    if entry := listed.imposed(ORGANISATION).get(name):
        raise UsageProblem(f"The server {name} is set by {entry.file}.", "Ask your administrator to change it.")


def _prepare(entry: ServerEntry, paths: Paths, here: Path) -> None:
    """Install it, sign in, and see that it starts."""
    if not entry.is_trusted:
        raise UsageProblem(f"{entry.file} is not trusted.", "Once you have read it, run: inhouse trust")
    if entry.is_disabled:
        terminal.result(f"{entry.name} is disabled.")
        return
    try:
        server = entry.expanded(here)
    except ValueError as error:
        raise UsageProblem(
            f"The server {entry.name} is wrong: {error}.", f"{shipped.MANUAL}/extending.md describes the keys."
        ) from error
    if package := packages.wanted(server):
        packages.install(package, paths, terminal)
    tried = _try_server(entry, server, paths, here, signs_in=True)
    if tried.fault:
        remedy = "Check its URL and headers." if server.url else "Check its command."
        if server.command and server.sandbox:
            remedy += (
                " In the sandbox it sees little but the project:"
                " see --read, --write, --port, --network and --no-sandbox."
            )
        raise Problem(f"The MCP server {entry.name} {tried.fault}", remedy)
    tool_count = counted(len(tried.tools), "tool")
    prompt_count = counted(len(prompts.commands(tried)), "prompt")
    terminal.result(f"{entry.name} works, {_place(server)}: {tool_count} and {prompt_count}.")


def _try_server(entry: ServerEntry, server: ServerConfig, paths: Paths, here: Path, *, signs_in: bool) -> ServerClient:
    try:
        workspace = workspace_at(here, paths)
    except UsageProblem:  # A server can be added from a folder that cannot be a workspace, such as /.
        empty = paths.cache / "mcp" / "empty"
        empty.mkdir(parents=True, exist_ok=True)
        workspace = Workspace(empty)
    warnings = list[str]()
    client = ServerClient(entry, server, paths, workspace, warnings.append, signs_in=signs_in)

    async def once() -> None:
        try:
            await client.open(afresh=True)
        finally:
            await client.stop()

    asyncio.run(once())
    if not client.fault:
        for warning in warnings:
            terminal.note(warning)
    return client


def _store(paths: Paths, file: Path, name: str, raw: Any) -> None:
    """Write the entry. The user's own change does not end their trust in a project."""
    if file.parent == paths.config:
        listed.store(file, name, raw)
        return
    project = file.parent.parent if file.parent.name == PROJECT_FOLDER else file.parent
    was_trusted = trust.is_trusted(paths, project) or not trust.settings_files(project)
    with_hooks = trust.covers_hooks(paths, project)
    listed.store(file, name, raw)
    if was_trusted:
        trust.trust(paths, project, hooks=with_hooks)
    else:
        terminal.note(f"{project} is not trusted. Once you have read its settings, run: inhouse trust")


def _package_folder(entry: ServerEntry) -> str:
    try:
        package = packages.wanted(entry.server)
    except ValueError:
        return ""
    return package.folder if package else ""


def _pairs(given: Sequence[str], sign: str, option: str) -> dict[str, str]:
    parts = [each.partition(sign) for each in given]
    if not all(name.strip() and found for name, found, _ in parts):
        raise UsageProblem(f"{option} takes NAME{sign}VALUE.", f"As in: {option} 'NAME{sign}${{TOKEN}}'")
    return {name.strip(): value.strip() for name, _, value in parts}


def _paths() -> Paths:
    """Return the paths, after loading the settings, which may say that inhouse is offline."""
    paths = locate()
    load(paths.settings)
    return paths
