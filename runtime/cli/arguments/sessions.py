"""The command line of sessions and undo."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from inhouse.runtime.cli.arguments import choices
from inhouse.runtime.cli.arguments.options import AsJsonLines

Id = Annotated[
    str | None,
    Argument(
        metavar="ID", help="Or either end of one. By default, this folder's last.", autocompletion=choices.sessions
    ),
]
Steps = Annotated[str | None, Option(metavar="N", help="Only step N, or N-M, or N- for N and all later ones.")]


def add_commands(app: typer.Typer) -> None:
    for command in (sessions, show, resume, diff, undo):
        app.command()(command)


def sessions(
    everywhere: Annotated[bool, Option("--all", help="Those of every folder.")] = False, as_json: AsJsonLines = False
) -> None:
    """List this folder's sessions, the latest last."""
    from inhouse.runtime.cli.commands import sessions

    sessions.sessions(everywhere, as_json)


def show(
    session: Id = None,
    full: Annotated[bool, Option("--full", help="With all thinking and all output.")] = False,
    as_json: AsJsonLines = False,
) -> None:
    """Replay a session."""
    from inhouse.runtime.cli.commands import sessions

    sessions.show(session, as_json, full)


def resume(
    session: Id = None,
    model: Annotated[
        str | None, Option(metavar="MODEL", help="In place of the session's.", autocompletion=choices.models)
    ] = None,
    context: Annotated[int | None, Option(metavar="TOKENS", help="In place of the session's.")] = None,
    endpoint: Annotated[str | None, Option(metavar="URL", help="In place of the session's.")] = None,
    as_json: AsJsonLines = False,
) -> None:
    """Go on with a session that was stopped or not done, with its own settings.

    Example: inhouse resume --context 32768
    """
    from inhouse.runtime.cli.commands import resume

    raise typer.Exit(resume.resume(session, {"model": model, "context": context, "endpoint": endpoint}, as_json))


def diff(
    session: Id = None,
    step: Steps = None,
    listed: Annotated[bool, Option("--list", help="List the steps and their files instead.")] = False,
) -> None:
    """Show what a session changed, as a patch.

    Example: inhouse diff --step 2
    """
    from inhouse.runtime.cli.commands import undo

    undo.diff(session, step, listed)


def undo(
    session: Id = None,
    step: Steps = None,
    on_conflict: Annotated[
        Literal["stop", "skip", "overwrite"], Option(help="For files whose later edits cannot be kept.")
    ] = "stop",
    everything: Annotated[
        bool, Option("--all", help="Also take back what changed during its steps but was not traced to it.")
    ] = False,
) -> None:
    """Take back what a session changed, and keep your own later edits.

    Example: inhouse undo --step 3-
    """
    from inhouse.runtime.cli.commands import undo

    raise typer.Exit(undo.undo(session, step, on_conflict, everything))
