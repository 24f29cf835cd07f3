"""The command line. Each command's module is imported only when it runs."""

import typer

from inhouse.runtime.cli.arguments import (
    bundle,
    config,
    docs,
    host,
    mcp,
    measuring,
    memory,
    operations,
    permissions,
    protocols,
    run,
    serve,
    sessions,
    top,
)

app = typer.Typer(
    cls=top.Commands,
    epilog=top.EXAMPLES,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback(invoke_without_command=True, subcommand_metavar='["TASK" | COMMAND [ARGS]...]')(top.inhouse)

AREAS = (run, sessions, config, serve, host, memory, docs, mcp, protocols, measuring, permissions, bundle, operations)
for area in AREAS:
    area.add_commands(app)
