"""The command line of memory and code search."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.cli.arguments.options import AsJsonLines

Id = Annotated[str, Argument(metavar="ID", help="As `inhouse memory list` shows it.")]
Agent = Annotated[str | None, Option(metavar="NAME", help="Include the memory of this named agent.")]
Limit = Annotated[int, Option("--limit", "-n", min=1, metavar="N", help="How many results at most.")]
Quick = Annotated[bool, Option("--quick", help="Do not wait for new passages to be embedded.")]
Kinds = StrEnum("Kinds", ["fact", "preference"])
Scopes = StrEnum("Scopes", ["project", "user", "agent"])
memory = typer.Typer(no_args_is_help=True, help="See and change what the agent remembers.")


def add_commands(app: typer.Typer) -> None:
    app.add_typer(memory, name="memory")
    app.command("search")(search_code)
    app.command("map")(map_code)


@memory.command()
def add(
    text: Annotated[str, Argument(help="One fact, in a sentence or a few.")],
    kind: Annotated[Kinds, Option(help="A preference rests only on the files given with --file.")] = Kinds.fact,
    scope: Annotated[Scopes | None, Option(help="Whose it is: this project's, or with --agent that agent's.")] = None,
    file: Annotated[list[Path] | None, Option(metavar="PATH", help="A file that it rests on. Repeatable.")] = None,
    replaces: Annotated[str, Option(metavar="ID", help="The memory that it corrects.")] = "",
    agent: Agent = None,
) -> None:
    """Remember something, and print its id.

    Example: inhouse memory add "Releases are cut from the stable branch"
    """
    from inhouse.runtime.cli.commands import memory

    memory.add(text, kind.value, scope.value if scope else None, file or [], replaces, agent)


@memory.command()
def search(query: str, limit: Limit = 5, as_json: AsJsonLines = False, agent: Agent = None) -> None:
    """Find memories by their meaning and their words."""
    from inhouse.runtime.cli.commands import memory

    memory.search(query, limit, as_json, agent)


@memory.command("list")
def list_all(as_json: AsJsonLines = False, agent: Agent = None) -> None:
    """Show every memory that applies here, and where the files are."""
    from inhouse.runtime.cli.commands import memory

    memory.list_all(as_json, agent)


@memory.command()
def forget(
    name: Id,
    scope: Annotated[Scopes | None, Option(help="Whose it is, if several scopes have it.")] = None,
    agent: Agent = None,
) -> None:
    """Erase a memory from the files and from the index."""
    from inhouse.runtime.cli.commands import memory

    memory.forget(name, agent, scope.value if scope else None)


@memory.command()
def confirm(name: Id, agent: Agent = None) -> None:
    """Say that a stale memory still holds."""
    from inhouse.runtime.cli.commands import memory

    memory.confirm(name, agent)


@memory.command()
def share() -> None:
    """Keep this project's memory in its checkout, and trust the notes that are there."""
    from inhouse.runtime.cli.commands import memory

    memory.share()


@memory.command()
def review(
    approve: Annotated[list[str] | None, Option(metavar="ID", help="Approve this one, or all. Repeatable.")] = None,
    reject: Annotated[list[str] | None, Option(metavar="ID", help="Reject this one, or all. Repeatable.")] = None,
    agent: Agent = None,
) -> None:
    """Approve or reject what the model proposed to remember."""
    from inhouse.runtime.cli.commands import memory

    memory.review(approve or [], reject or [], agent)


def search_code(
    query: Annotated[str, Argument(help="A question, a description or a name.")],
    limit: Limit = 5,
    quick: Quick = False,
    as_json: AsJsonLines = False,
) -> None:
    """Find code and documents in this folder by their meaning.

    Example: inhouse search "where are failed requests retried"
    """
    from inhouse.runtime.cli.commands import search

    search.search(query, limit, quick, as_json)


def map_code(
    task: Annotated[str, Argument(help="What to rank the files for.")] = "",
    tokens: Annotated[int | None, Option(min=1, metavar="N", help="The map's budget.")] = None,
) -> None:
    """Show the map of this folder that the agent would be given."""
    from inhouse.runtime.cli.commands import search

    search.show_map(task, tokens)
