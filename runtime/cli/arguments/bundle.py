"""The command line of bundles."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.cli.arguments.options import MODEL

group = typer.Typer(no_args_is_help=True, help="Carry inhouse to a machine with no network, in one file.")


def add_commands(app: typer.Typer) -> None:
    app.add_typer(group, name="bundle")


@group.command()
def create(
    file: Annotated[Path, Argument(help="The bundle to write.")],
    model: Annotated[list[str] | None, Option(metavar="MODEL", help=f"{MODEL} Repeatable.")] = None,
    engine: Annotated[
        list[str] | None, Option(metavar="NAME", help="By default, those that the models need. Repeatable.")
    ] = None,
    mcp: Annotated[list[str] | None, Option(metavar="NAME", help="One of your MCP servers. Repeatable.")] = None,
    described: Annotated[
        Path | None, Option("--for", metavar="HOST.JSON", help="From the target's doctor --json, or host-script.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="SIZE", help="Write parts of this size, or for: fat32, cd, dvd or bluray.")
    ] = None,
    sign: Annotated[Path | None, Option(metavar="KEY", help="Sign it with this SSH key.")] = None,
    policy: Annotated[Path | None, Option(metavar="FOLDER", help="Carry this as the target's /etc/inhouse.")] = None,
    no_docs: Annotated[bool, Option("--no-docs", help="Leave out the manuals on your shelf.")] = False,
) -> None:
    """Pack inhouse and all that it needs. On the far side, run: sh FILE"""
    from inhouse.runtime.cli.commands import bundle

    bundle.create(file, model or [], engine or [], mcp or [], described, split, sign, policy, no_docs)


@group.command()
def verify(
    file: Annotated[Path, Argument(help="The bundle, or its first part.")],
    signers: Annotated[
        Path | None, Option(metavar="FILE", help="Require a signature by one of these SSH public keys.")
    ] = None,
) -> None:
    """Check every byte, and name any changed, missing or extra file."""
    from inhouse.runtime.cli.commands import bundle

    bundle.verify(file, signers)


@group.command()
def rollback() -> None:
    """Go back to the release that the last bundle replaced."""
    from inhouse.runtime.cli.commands import bundle

    bundle.rollback()


@group.command()
def host_script() -> None:
    """Print a shell script that describes a machine without inhouse, for create --for."""
    print(files("inhouse.runtime.bundle").joinpath("describe-host.sh").read_text(), end="")
