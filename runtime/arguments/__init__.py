"""The command line. Each command's module is imported only when it runs."""

from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from inhouse.runtime.arguments import config, fences, host, mcp, memory, operations, protocols, run, serve, sessions

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"inhouse {version('inhouse')}")
        raise typer.Exit


@app.callback()
def inhouse(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """A coding and operations agent and its model server in one offline box."""
    from inhouse.runtime.settings import mistyped_variables
    from inhouse.runtime.terminal import Terminal

    for warning in mistyped_variables():
        Terminal().note(warning, "yellow")


for area in (run, sessions, config, serve, host, memory, mcp, protocols, fences, operations):
    area.add_commands(app)
