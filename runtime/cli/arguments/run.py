"""The command line of the agent."""

from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.cli.arguments import choices
from inhouse.runtime.cli.arguments.options import MODEL, AddDir, Context, Endpoint, Engine, Plan, Think, Yes


def add_commands(app: typer.Typer) -> None:
    @app.command()
    def run(
        task: Annotated[str, Argument(help="What to do, in plain words.")],
        model: Annotated[
            str | None,
            Option(metavar="MODEL", help=f"{MODEL} With --endpoint, the server's name.", autocompletion=choices.models),
        ] = None,
        check: Annotated[
            str | None, Option(metavar="CMD", help="A command that must pass for the task to be done.")
        ] = None,
        attempts: Annotated[
            int | None, Option(metavar="N", help="How often to try; at once if there are slots.")
        ] = None,
        engine: Engine = None,
        context: Context = None,
        think: Think = None,
        endpoint: Endpoint = None,
        plan: Plan = False,
        add_dir: AddDir = None,
        worktree: Annotated[bool, Option("--worktree", help="Work in a checkout of HEAD, on a new branch.")] = False,
        commit: Annotated[bool, Option("--commit", help="Commit the changes if the task is done.")] = False,
        yes: Yes = False,
        stdin: Annotated[
            bool | None,
            Option(
                "--stdin/--no-stdin",
                help="Wait for standard input even if it is a silent socket, or never read it.",
                show_default=False,
            ),
        ] = None,
        as_json: Annotated[bool, Option("--json", help="Stream the run's events as JSON Lines.")] = False,
    ) -> None:
        """Have the agent do a task in this folder. Piped input joins the task.

        Example: inhouse run "Fix the failing test" --check "python3 -m unittest"
        """
        from inhouse.runtime.cli.commands import run

        flags = {
            "model": model,
            "engine": engine,
            "context": context,
            "think": think,
            "endpoint": endpoint,
            "attempts": attempts,
            "plan": plan or None,
        }
        raise typer.Exit(
            run.run(
                task,
                check,
                flags,
                yes=yes,
                as_json=as_json,
                worktree=worktree,
                commit=commit,
                stdin=stdin,
                add=add_dir or (),
            )
        )
