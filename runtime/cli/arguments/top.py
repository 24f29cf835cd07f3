"""The command line of bare `inhouse`."""

from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from inhouse.runtime.cli.arguments.options import Context, Endpoint, Engine, Model, Plan, Think, Yes

EXAMPLES = """\b
Examples:
  inhouse --check "make test"            chat; a turn is done when that passes
  inhouse --continue                     go on with the last conversation here
  inhouse run "Bump the version to 2.1"  one task, for scripts too
  git diff | inhouse run "Review this"   piped input joins the task
  inhouse plan                           the best model for this machine
  inhouse serve                          that model, for editors and agents
"""


class Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands with each one's whole first sentence, which would otherwise be cut to a line."""
        for command in self.commands.values():
            command.short_help = command.get_short_help_str(200)
        super().format_commands(ctx, formatter)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if " " in args[0] and not ctx.resilient_parsing:
            ctx.fail(f"No such command. To have that done as a task, run: inhouse run {args[0]!r}")
        return super().resolve_command(ctx, args)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"inhouse {version('inhouse')}")
        raise typer.Exit


def inhouse(
    given: typer.Context,
    goes_on: Annotated[bool, Option("--continue", "-c", help="Go on with this folder's last conversation.")] = False,
    check: Annotated[str | None, Option(metavar="CMD", help="A command that must pass for a turn to be done.")] = None,
    model: Model = None,
    engine: Engine = None,
    context: Context = None,
    think: Think = None,
    endpoint: Endpoint = None,
    plan: Plan = False,
    yes: Yes = False,
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """A coding and operations agent and its model server in one offline box.

    Without a command, it opens a conversation in this folder. The options are for that.
    """
    import sys

    from inhouse.runtime.cli import piped
    from inhouse.runtime.config.settings import mistyped_variables
    from inhouse.runtime.display.terminal import Terminal

    for warning in mistyped_variables():
        Terminal().note(warning, "yellow")
    flags = {"model": model, "engine": engine, "context": context, "think": think, "endpoint": endpoint}
    flags |= {"plan": plan or None}
    if given.invoked_subcommand:
        if any(value not in (None, False) for value in given.params.values()):
            given.fail(f"Options go after the command: inhouse {given.invoked_subcommand} [OPTIONS]")
    elif sys.stdin and sys.stdin.isatty():
        from inhouse.runtime.cli.commands import converse

        converse.converse(check, flags, yes=yes, goes_on=goes_on)
    elif task := piped.read(Terminal().note):
        from inhouse.runtime.cli.commands import run

        raise typer.Exit(run.run(task, check, flags, yes=yes, stdin=False, goes_on=goes_on))
    else:
        typer.echo(given.get_help(), err=True)
        raise typer.Exit(2)
