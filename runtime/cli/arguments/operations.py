"""The command line of an administrator: the audit and the service."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.cli.arguments.options import Context, Engine, Host, Model, Port

service = typer.Typer(no_args_is_help=True, help="Keep the server running, under systemd or launchd.")


def add_commands(app: typer.Typer) -> None:
    app.command()(audit)
    app.add_typer(service, name="service")


def audit(
    task: Annotated[str | None, Argument(help="Another task than the audit's own, for its scratch folder.")] = None,
    check: Annotated[str | None, Option(metavar="CMD", help="Another check than the audit's own.")] = None,
    model: Model = None,
    engine: Engine = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Run a real task, and report every connection and name look-up. Fails if any tried to leave this machine."""
    from inhouse.runtime.cli.commands import audit

    raise typer.Exit(audit.audit(task, check, {"model": model, "engine": engine}, as_json=as_json))


@service.command()
def install(
    model: Model = None,
    engine: Engine = None,
    context: Context = None,
    host: Host = None,
    port: Port = None,
    account: Annotated[
        str | None, Option(metavar="NAME", help="Make it a service of the system's, which runs as this user.")
    ] = None,
    folder: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A project that it may change. It starts in the first.")
    ] = None,
    only_print: Annotated[bool, Option("--print", help="Print the file, and write nothing.")] = False,
) -> None:
    """Write a hardened systemd unit, or a launchd agent, for inhouse serve.

    Example: inhouse service install --model qwen3.5-9b
    """
    from inhouse.runtime.cli.commands import service

    flags = {"model": model, "engine": engine, "context": context, "host": host, "port": port}
    service.install(flags, account, folder or [], only_print=only_print)
