"""The command line of models, engines and the host."""

from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.arguments.options import MODEL, Context


def add_commands(app: typer.Typer) -> None:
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
