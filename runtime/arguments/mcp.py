"""The command line of the Model Context Protocol."""

import typer

group = typer.Typer(no_args_is_help=True, help="Give the agent the tools of MCP servers.")


def add_commands(app: typer.Typer) -> None:
    app.add_typer(group, name="mcp")
