"""The command line. Each command's module is imported only when it runs."""

from importlib.metadata import version
from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.memory_arguments import add_commands
from inhouse.runtime.session_arguments import add_session_commands

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
MODEL = "A catalog name, a hub repository, a GGUF file or a model's folder."
Model = Annotated[str | None, Option(metavar="MODEL", help=MODEL)]
Context = Annotated[int | None, Option(metavar="TOKENS", help="The engine's context size.")]
Think = Annotated[str | None, Option(metavar="EFFORT", help="none, low, medium (the default) or high.")]
Host = Annotated[str | None, Option(metavar="ADDRESS", help="127.0.0.1 by default. Others need INHOUSE_API_KEY.")]
Port = Annotated[int | None, Option(metavar="N", help="8765 by default.")]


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
    context: Context = None,
    think: Think = None,
    endpoint: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible server. Its key goes in INHOUSE_ENDPOINT_KEY.")
    ] = None,
    worktree: Annotated[bool, Option("--worktree", help="Work in a checkout of HEAD, on a new branch.")] = False,
    commit: Annotated[bool, Option("--commit", help="Commit the changes if the check passes.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before a first download.")] = False,
    as_json: Annotated[bool, Option("--json", help="Stream the run's events as JSON Lines.")] = False,
) -> None:
    """Have the agent do a task in this folder.

    Example: inhouse run "Fix the failing test" --check "python3 -m unittest"
    """
    from inhouse.runtime.commands import run

    flags = {"model": model, "attempts": attempts, "context": context, "think": think, "endpoint": endpoint}
    raise typer.Exit(run.run(task, check, flags, yes=yes, as_json=as_json, worktree=worktree, commit=commit))


add_session_commands(app)


@app.command()
def serve(
    given: typer.Context,
    model: Model = None,
    context: Context = None,
    think: Think = None,
    host: Host = None,
    port: Port = None,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="Accept this Host too. Repeatable.")] = None,
    allow_origin: Annotated[list[str] | None, Option(metavar="URL", help="Accept this web page. Repeatable.")] = None,
    tls_cert: Annotated[str | None, Option(metavar="FILE", help="Serve HTTPS with this PEM certificate.")] = None,
    tls_key: Annotated[str | None, Option(metavar="FILE", help="The certificate's key.")] = None,
    parallel: Annotated[int | None, Option(metavar="N", help="Requests that run at once: 8 by default.")] = None,
    queue: Annotated[int | None, Option(metavar="N", help="Requests that may wait: 32 by default.")] = None,
    log_prompts: Annotated[str | None, Option(metavar="FILE", help="Append each prompt and reply to this.")] = None,
) -> None:
    """Serve a model through the APIs of OpenAI and Anthropic."""
    from inhouse.runtime.commands import serve

    raise typer.Exit(serve.serve({name: value for name, value in given.params.items() if value not in ((), [])}))


@app.command()
def connect(
    client: Annotated[
        str, Argument(help="aider, opencode, codex, claude-code, continue, cline, goose, openhands or open-webui.")
    ],
    model: Model = None,
    context: Context = None,
    host: Host = None,
    port: Port = None,
    url: Annotated[str | None, Option(metavar="ADDRESS", help="The server as the client sees it.")] = None,
) -> None:
    """Print a client's settings for inhouse serve. Give it the flags that you gave the server."""
    from inhouse.runtime.commands import connect

    raise typer.Exit(connect.connect(client, url, {"model": model, "context": context, "host": host, "port": port}))


@app.command()
def pull(model: Annotated[str, Argument(help=MODEL)]) -> None:
    """Get a model, and all else that it takes to run it offline."""
    from inhouse.runtime.commands import pull

    raise typer.Exit(pull.pull(model))


@app.command()
def plan(
    model: Annotated[str | None, Argument(help=f"{MODEL} By default, the best for the host.")] = None,
    gpu: Annotated[
        list[str] | None, Option(metavar="KIND:SIZE", help="Plan for a cuda, rocm or metal GPU. Repeatable.")
    ] = None,
    ram: Annotated[str | None, Option(metavar="SIZE", help="Plan for a machine with this much RAM.")] = None,
    context: Context = None,
    parallel: Annotated[int, Option(metavar="N", help="Requests at once, as for inhouse serve.")] = 1,
    as_json: Annotated[bool, Option("--json", help="Print the plan as JSON.")] = False,
) -> None:
    """Show how a model would be launched, and the memory that it would take.

    Example: inhouse plan --gpu cuda:24GiB --ram 64GiB
    """
    from inhouse.runtime.commands import plan

    plan.plan(model, gpu or [], ram, {"context": context, "parallel": parallel}, as_json=as_json)


@app.command()
def models(
    action: Annotated[str, Argument(help="list, show or remove.")] = "list",
    model: Annotated[str | None, Argument(help="The model to show or remove.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the list or the model as JSON.")] = False,
) -> None:
    """List the models, show one, or remove one from the store."""
    from inhouse.runtime.commands import models

    models.models(action, model, as_json=as_json)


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
