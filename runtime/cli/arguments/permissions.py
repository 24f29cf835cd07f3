"""The command line of the sandbox and the rules."""

from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.cli.arguments.options import AsJson

permissions = typer.Typer(no_args_is_help=True, help="See what the agent may do here, and why.")


def add_commands(app: typer.Typer) -> None:
    app.command(context_settings={"allow_interspersed_args": False})(sandbox)
    app.add_typer(permissions, name="permissions")
    app.command()(trust)


def sandbox(command: Annotated[list[str], Argument(help="A program and its arguments.")]) -> None:
    """Run a command in the agent's sandbox.

    Example: inhouse sandbox -- python3 -m unittest
    """
    from inhouse.runtime.cli.commands import sandbox

    sandbox.sandbox(command)


@permissions.command()
def explain(
    subject: Annotated[str, Argument(help="A line of bash, in quotes. With --tool, a path.")] = "",
    tool: Annotated[str, Option(metavar="NAME", help="The tool that is called.")] = "bash",
    outside: Annotated[bool, Option("--outside", help="As if it were to run outside the sandbox.")] = False,
    as_json: AsJson = False,
) -> None:
    """Name the rule that decides a call. Nothing is run.

    Example: inhouse permissions explain --outside "docker compose ps && git push"
    """
    from inhouse.runtime.cli.commands import permissions

    permissions.explain(subject, tool, outside=outside, as_json=as_json)


@permissions.command("list")
def list_rules() -> None:
    """List the rules that hold here, weakest first."""
    from inhouse.runtime.cli.commands import permissions

    permissions.list_rules()


def trust(revoke: Annotated[bool, Option("--revoke", help="Take the trust back.")] = False) -> None:
    """Let this project's .inhouse folder, as it is now, loosen rules and start programs."""
    from inhouse.runtime.cli.commands import permissions

    permissions.set_trust(revoke=revoke)
