"""The command line. Each command's module is imported only when it runs."""

from importlib.metadata import version
from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.memory_arguments import add_commands

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
MODEL = "A catalog name, a hub repository or a GGUF file."


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"inhouse {version('inhouse')}")
        raise typer.Exit


@app.callback()
def inhouse(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """A coding and operations agent and its model server in one offline box."""


@app.command()
def run(
    task: Annotated[str, Argument(help="What to do, in plain words.")],
    model: Annotated[str | None, Option(metavar="MODEL", help=f"{MODEL} With --endpoint, the server's name.")] = None,
    check: Annotated[
        str | None, Option(metavar="CMD", help="A command that must pass for the task to be done.")
    ] = None,
    attempts: Annotated[int | None, Option(metavar="N", help="How often to try, each time from the start.")] = None,
    context: Annotated[int | None, Option(metavar="TOKENS", help="The engine's context size.")] = None,
    endpoint: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible server. Its key goes in INHOUSE_ENDPOINT_KEY.")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before a first download.")] = False,
    as_json: Annotated[bool, Option("--json", help="Stream the run's events as JSON Lines.")] = False,
) -> None:
    """Have the agent do a task in this folder.

    Example: inhouse run "Fix the failing test" --check "python3 -m unittest"
    """
    from inhouse.runtime.commands import run

    flags = {"model": model, "attempts": attempts, "context": context, "endpoint": endpoint}
    raise typer.Exit(run.run(task, check, flags, yes=yes, as_json=as_json))


@app.command()
def pull(model: Annotated[str, Argument(help=MODEL)]) -> None:
    """Get a model, and all else that it takes to run it offline."""
    from inhouse.runtime.commands import pull

    raise typer.Exit(pull.pull(model))


@app.command()
def doctor(as_json: Annotated[bool, Option("--json", help="Print the findings as JSON.")] = False) -> None:
    """Show this host's hardware, what is ready, and the best model for it."""
    from inhouse.runtime.commands import doctor

    raise typer.Exit(doctor.doctor(as_json))


@app.command(context_settings={"allow_interspersed_args": False})
def sandbox(command: Annotated[list[str], Argument(help="A program and its arguments.")]) -> None:
    """Run a command in the agent's sandbox.

    Example: inhouse sandbox -- python3 -m unittest
    """
    from inhouse.runtime.commands import sandbox

    sandbox.sandbox(command)


add_commands(app)
