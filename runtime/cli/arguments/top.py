"""The command line of bare `inhouse`."""

import re
from difflib import get_close_matches
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from inhouse.runtime.cli.arguments.options import AddDir, Context, Endpoint, Engine, Model, Plan, Think, Yes

EXAMPLES = """\b
Examples:
  inhouse "Why is the build slow?"       a conversation that starts so
  inhouse --check "make test"            chat; a turn is done when that passes
  inhouse --continue                     go on with the last conversation here
  inhouse run "Bump the version to 2.1"  one task, for scripts too
  git diff | inhouse run "Review this"   piped input joins the task
  inhouse plan                           the best model for this machine
  inhouse serve                          that model, for editors and agents
"""
QUOTE_IT = 'A task is several words in one pair of quotes, as in: inhouse "Fix the build"'
GROUPS = {
    "Everyday work": ("run", "sessions", "show", "resume", "diff", "undo"),
    "Models and this machine": ("pull", "models", "plan", "doctor", "ps", "stop", "engines", "cluster"),
    "Other agents and editors": ("serve", "launch", "connect", "acp"),
    "What the agent knows and may do": (
        "memory",
        "docs",
        "search",
        "map",
        "mcp",
        "permissions",
        "trust",
        "sandbox",
        "config",
    ),
}
"""The headings of the help, with their commands. The other commands come last."""
COMMAND_LIKE = re.compile(r"[\w-]+", re.ASCII)


class Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands in groups, with each one's whole first sentence."""
        others = [name for name in self.commands if not any(name in names for names in GROUPS.values())]
        width = max(map(len, self.commands))
        for title, names in {**GROUPS, "Measuring and operating": others}.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Leave a task in `ctx.args`, with no command. Without -p, a single word is taken for a mistyped command."""
        options, words, _ = self.make_parser(ctx).parse_args(list(args))
        if not words or words[0] in self.commands or (COMMAND_LIKE.fullmatch(words[0]) and not options.get("prints")):
            return super().parse_args(ctx, args)
        ctx.allow_interspersed_args = True
        return super(TyperGroup, self).parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        is_mistyped = get_close_matches(args[0], self.commands)
        if not (is_mistyped or ctx.resilient_parsing):
            ctx.fail(f"No such command {args[0]!r}. {QUOTE_IT}")
        return super().resolve_command(ctx, args)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"inhouse {version('inhouse')}")
        raise typer.Exit


def inhouse(
    given: typer.Context,
    goes_on: Annotated[bool, Option("--continue", "-c", help="Go on with this folder's last conversation.")] = False,
    prints: Annotated[bool, Option("--print", "-p", help="Do the task, print the answer and exit.")] = False,
    check: Annotated[str | None, Option(metavar="CMD", help="A command that must pass for a turn to be done.")] = None,
    model: Model = None,
    engine: Engine = None,
    context: Context = None,
    think: Think = None,
    endpoint: Endpoint = None,
    plan: Plan = False,
    add_dir: AddDir = None,
    yes: Yes = False,
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """A coding and operations agent and its model server in one offline box.

    Without a command, it opens a conversation in this folder, which starts with TASK if you give one. The options
    are for that.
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
        if any(value not in (None, False, ()) for value in given.params.values()):
            given.fail(f"Options go after the command: inhouse {given.invoked_subcommand} [OPTIONS]")
        return
    if len(given.args) > 1:
        given.fail(QUOTE_IT)
    task = "".join(given.args)
    if sys.stdin and sys.stdin.isatty() and not prints:
        from inhouse.runtime.cli.commands import converse

        converse.converse(task.strip(), check, flags, yes=yes, goes_on=goes_on, add=add_dir or ())
    elif task := task or piped.read(Terminal().note):
        from inhouse.runtime.cli.commands import run

        stdin = None if given.args else False
        raise typer.Exit(run.run(task, check, flags, yes=yes, stdin=stdin, goes_on=goes_on, add=add_dir or ()))
    elif prints:
        given.fail('There is no task. Give one, as in: inhouse -p "Fix the build"')
    else:
        typer.echo(given.get_help(), err=True)
        raise typer.Exit(2)
