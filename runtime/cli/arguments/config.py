"""The command line of settings."""

from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.cli.arguments import choices
from inhouse.runtime.cli.arguments.options import AsJson


def add_commands(app: typer.Typer) -> None:
    app.command()(config)


def config(
    name: Annotated[str | None, Argument(help="Only this setting.", autocompletion=choices.settings)] = None,
    edit: Annotated[bool, Option("--edit", help="Open the settings file in your editor, then check it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show each setting, and where its value comes from.

    Example: inhouse config check_timeout
    """
    from inhouse.runtime.cli.commands import config

    config.config(name, edits=edit, as_json=as_json)
