"""The command line of the shelf of manuals."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.cli.arguments.memory import Limit, Quick
from inhouse.runtime.cli.arguments.options import AsJsonLines

group = typer.Typer(no_args_is_help=True, help="Keep manuals that the agent can search from every project.")


def add_commands(app: typer.Typer) -> None:
    app.add_typer(group, name="docs")


@group.command()
def add(
    path: Annotated[Path, Argument(help="A folder of documentation, or one document. It stays where it is.")],
    name: Annotated[str, Option("--name", metavar="NAME", help="By default, it is taken from the path.")] = "",
    quick: Quick = False,
) -> None:
    """Put a manual on the shelf, and index it."""
    from inhouse.runtime.cli.commands import docs

    docs.add(path, name, quick)


@group.command("list")
def list_all(as_json: AsJsonLines = False) -> None:
    """Show the manuals, and where each is."""
    from inhouse.runtime.cli.commands import docs

    docs.list_all(as_json)


@group.command()
def remove(name: Annotated[str, Argument(help="The manual's name or path.")]) -> None:
    """Take a manual off the shelf and out of the index. Its files stay."""
    from inhouse.runtime.cli.commands import docs

    docs.remove(name)


@group.command()
def search(
    query: Annotated[str, Argument(help="A question, a description or a name.")],
    limit: Limit = 5,
    quick: Quick = False,
    as_json: AsJsonLines = False,
) -> None:
    """Find passages in the manuals, among them inhouse's own.

    Example: inhouse docs search "how do I let commands read a folder"
    """
    from inhouse.runtime.cli.commands import docs

    docs.search(query, limit, quick, as_json)
