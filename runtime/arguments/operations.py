"""The command line of an administrator: the audit and the service."""

from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.arguments.options import Engine, Model


def add_commands(app: typer.Typer) -> None:
    app.command()(audit)


def audit(
    task: Annotated[str | None, Argument(help="Another task than the audit's own, for its scratch folder.")] = None,
    check: Annotated[str | None, Option(metavar="CMD", help="Another check than the audit's own.")] = None,
    model: Model = None,
    engine: Engine = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Run a real task, and report every connection and name look-up. Fails if any tried to leave this machine."""
    from inhouse.runtime.commands import audit

    raise typer.Exit(audit.audit(task, check, {"model": model, "engine": engine}, as_json=as_json))
