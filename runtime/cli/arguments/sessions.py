"""The command line of sessions and undo."""

from pathlib import Path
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
Unasked = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
stored = typer.Typer(invoke_without_command=True)


def add_commands(app: typer.Typer) -> None:
    app.add_typer(stored, name="sessions")
    for command in (show, resume, diff, undo):
        app.command()(command)


@stored.callback()
def sessions(
    given: typer.Context,
    everywhere: Annotated[bool, Option("--all", help="Those of every folder.")] = False,
    as_json: AsJsonLines = False,
) -> None:
    """List this folder's sessions, the latest last, or delete some."""
    from inhouse.runtime.cli.commands import sessions

    if not given.invoked_subcommand:
        sessions.sessions(everywhere, as_json)


@stored.command()
def delete(
    names: Annotated[
        list[str], Argument(metavar="ID...", help="Or either end of one.", autocompletion=choices.sessions)
    ],
    yes: Unasked = False,
) -> None:
    """Delete a session for good, with the rest of its conversation and its forks. Your files stay as they are."""
    from inhouse.runtime.cli.commands import forgetting

    forgetting.delete(names, yes)


@stored.command()
def purge(folder: Annotated[Path, Argument(help="It need not exist any more.")] = Path(), yes: Unasked = False) -> None:
    """Delete all that is kept of a project: the sessions in and below its folder, its notes and its indexes."""
    from inhouse.runtime.cli.commands import forgetting

    forgetting.purge(folder, yes)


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
