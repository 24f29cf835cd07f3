"""The command line of the sandbox."""

from typing import Annotated

import typer
from typer import Argument


def add_commands(app: typer.Typer) -> None:
    @app.command(context_settings={"allow_interspersed_args": False})
    def sandbox(command: Annotated[list[str], Argument(help="A program and its arguments.")]) -> None:
        """Run a command in the agent's sandbox.

        Example: inhouse sandbox -- python3 -m unittest
        """
        from inhouse.runtime.commands import sandbox

        sandbox.sandbox(command)
