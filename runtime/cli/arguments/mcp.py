"""The command line of the Model Context Protocol."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.cli.arguments.options import AsJson

group = typer.Typer(no_args_is_help=True, help="Give the agent the tools of MCP servers.")
Paths = list[Path] | None


def add_commands(app: typer.Typer) -> None:
    app.add_typer(group, name="mcp")


@group.command()
def add(
    name: Annotated[
        str, Argument(help="What its tools' names begin with. Alone: browser, or one that is listed.")
    ] = "",
    words: Annotated[list[str] | None, Argument(metavar="[URL | -- COMMAND...]", help="How to reach it.")] = None,
    env: Annotated[list[str] | None, Option("--env", "-e", metavar="NAME=VALUE", help="A variable for it.")] = None,
    header: Annotated[list[str] | None, Option("--header", "-H", metavar="NAME:VALUE", help="For a URL.")] = None,
    read: Annotated[Paths, Option(metavar="PATH", exists=True, help="Let it read this too.")] = None,
    write: Annotated[Paths, Option(metavar="PATH", exists=True, help="Let it change this too.")] = None,
    port: Annotated[list[int] | None, Option(min=1, max=65535, help="Let it reach this port of the host's.")] = None,
    network: Annotated[bool, Option("--network", help="Let it use the network.")] = False,
    no_sandbox: Annotated[bool, Option("--no-sandbox", help="Run it as you, outside the sandbox.")] = False,
    project: Annotated[bool, Option("--project", help="List it for this project only.")] = False,
    source: Annotated[
        Path | None, Option("--from", metavar="FILE", exists=True, help="Take servers from another program's JSON.")
    ] = None,
) -> None:
    """Install a server, sign in to it, see that it works, and list it.

    Example: inhouse mcp add git --project -- uvx mcp-server-git --repository .
    """
    from inhouse.hardware.errors import UsageProblem
    from inhouse.runtime.cli.commands import mcp

    places = {"read": read or (), "write": write or ()}
    given = {key: list(map(os.path.abspath, each)) for key, each in places.items()}
    grants = {key: value for key, value in (given | {"ports": port, "network": network}).items() if value}
    raw = mcp.entry_of(words or (), env or (), header or (), False if no_sandbox else grants)
    if no_sandbox and grants:
        raise UsageProblem("Outside the sandbox a server needs no grants.", "Leave them out, or --no-sandbox.")
    if (raw and source) or not (name or source):
        raise UsageProblem("Name either a server or a file of them.", "See: inhouse mcp add --help")
    if source:
        mcp.add_from(source, name, project=project)
    else:
        mcp.add(name, raw, project=project)


@group.command("list")
def list_servers(
    tools: Annotated[bool, Option("--tools", help="Start each, and name its tools and prompts.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the servers that a run here would have.

    Example: inhouse mcp list --tools
    """
    from inhouse.runtime.cli.commands import mcp

    raise typer.Exit(mcp.show(with_tools=tools, as_json=as_json))


@group.command()
def remove(name: Annotated[str, Argument(help="As it is listed.")]) -> None:
    """Take a server off its list, with its installed copy and its sign-in.

    Example: inhouse mcp remove git
    """
    from inhouse.runtime.cli.commands import mcp

    mcp.remove(name)
