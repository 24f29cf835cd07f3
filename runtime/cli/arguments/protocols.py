"""The command line for editors, other agents and tracing tools."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from inhouse.runtime.cli.arguments import mcp
from inhouse.runtime.cli.arguments.options import Endpoint, Model
from inhouse.runtime.cli.arguments.sessions import Id

Yes = Annotated[bool, Option("--yes", "-y", help="Approve what would be asked inside the sandbox.")]


def add_commands(app: typer.Typer) -> None:
    for command in (acp, export):
        app.command()(command)
    mcp.group.command("serve")(serve_mcp)


def acp(
    model: Model = None,
    endpoint: Endpoint = None,
    check: Annotated[str | None, Option(metavar="CMD", help="A command that must pass for a task to be done.")] = None,
    yes: Yes = False,
) -> None:
    """Be an editor's agent, through the Agent Client Protocol.

    Example, as the command in an editor's settings: inhouse acp
    """
    from inhouse.runtime.cli.commands import protocols

    protocols.acp({"model": model, "endpoint": endpoint}, check, yes=yes)


def serve_mcp(
    folder: Annotated[Path, Option(metavar="PATH", help="The project. By default, this folder.")] = Path(),
    model: Model = None,
    endpoint: Endpoint = None,
    yes: Yes = False,
) -> None:
    """Offer tasks, code search and memory to another agent, on standard input and output.

    Example, as the command in a client's settings: inhouse mcp serve --folder ~/project
    """
    from inhouse.runtime.cli.commands import protocols

    protocols.mcp(folder, {"model": model, "endpoint": endpoint}, yes=yes)


def export(
    session: Id = None,
    html: Annotated[str | None, Option(metavar="FILE", help="Write one self-contained page. - prints it.")] = None,
    otlp: Annotated[
        str | None, Option(metavar="FILE|URL", help="Write OpenTelemetry spans, or send them to a collector.")
    ] = None,
    content: Annotated[bool, Option("--content", help="Put messages, arguments and results in the spans.")] = False,
) -> None:
    """Export a session as a page, or as OpenTelemetry spans.

    Example: inhouse export --html run.html --otlp http://localhost:4318
    """
    from inhouse.runtime.cli.commands import export

    export.export(session, html, otlp, content=content)
