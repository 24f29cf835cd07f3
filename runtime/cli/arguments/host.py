"""The command line of models, engines and the host."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.cli.arguments import choices
from inhouse.runtime.cli.arguments.options import MODEL, Context, Engine, Host, Port


def add_commands(app: typer.Typer) -> None:
    @app.command()
    def pull(model: Annotated[str, Argument(help=MODEL, autocompletion=choices.models)], engine: Engine = None) -> None:
        """Get a model, and all else that it takes to run it offline.

        Example: inhouse pull qwen3.5-9b
        """
        from inhouse.runtime.cli.commands import pull

        raise typer.Exit(pull.pull(model, engine))

    @app.command()
    def plan(
        model: Annotated[
            str | None, Argument(help=f"{MODEL} By default, the best for the host.", autocompletion=choices.models)
        ] = None,
        gpu: Annotated[
            list[str] | None,
            Option(metavar="CARD", help="Plan for a card, such as rtx4090, cuda:24GiB or metal:32GiB. Repeatable."),
        ] = None,
        ram: Annotated[str | None, Option(metavar="SIZE", help="Plan for a machine with this much RAM.")] = None,
        context: Context = None,
        engine: Engine = None,
        parallel: Annotated[int, Option(metavar="N", help="Requests at once, as for inhouse serve.")] = 1,
        as_json: Annotated[bool, Option("--json", help="Print the plan as JSON.")] = False,
    ) -> None:
        """Show how a model would be launched, and the memory that it would take.

        Example: inhouse plan --gpu rtx4090 --ram 64GiB
        """
        from inhouse.runtime.cli.commands import plan

        plan.plan(model, gpu or [], ram, {"context": context, "parallel": parallel, "engine": engine}, as_json=as_json)

    @app.command()
    def models(
        action: Annotated[str, Argument(help="list, show or remove.")] = "list",
        model: Annotated[
            str | None, Argument(help="The model to show or remove.", autocompletion=choices.models)
        ] = None,
        as_json: Annotated[bool, Option("--json", help="Print the list or the model as JSON.")] = False,
    ) -> None:
        """List the models, show one, or remove one from the store.

        Example: inhouse models show qwen3.5-9b
        """
        from inhouse.runtime.cli.commands import models

        models.models(action, model, as_json=as_json)

    @app.command()
    def engines(
        action: Annotated[str, Argument(help="list or install.")] = "list",
        engine: Annotated[str | None, Argument(help="The engine to install. By default, llama-server.")] = None,
        backend: Annotated[
            str | None, Option(metavar="KIND", help="For llama-server: cuda, rocm, metal, vulkan or cpu.")
        ] = None,
        build: Annotated[
            bool, Option("--build", help="For llama-server: compile it, and take no ready build.")
        ] = False,
        python: Annotated[
            Path | None, Option(metavar="PATH", help="For the others: use the environment of this Python.")
        ] = None,
        as_json: Annotated[bool, Option("--json", help="Print the engines as JSON.")] = False,
    ) -> None:
        """Show whether each engine works and what it sees, or install one.

        Example: inhouse engines install llama-server --backend vulkan
        """
        from inhouse.runtime.cli.commands import engines

        raise typer.Exit(engines.engines(action, engine, backend, python, build=build, as_json=as_json))

    @app.command()
    def cluster(
        role: Annotated[Literal["head", "worker"], Argument(help="One head, and a worker on each other host.")],
        address: Annotated[str, Argument(help="The head's IPv4 address.")],
        model: Annotated[str, Option(metavar="MODEL", help=MODEL)],
        nodes: Annotated[int, Option(metavar="N", min=2, max=64, help="How many hosts, with the head.")] = 2,
        context: Context = None,
        host: Host = None,
        port: Port = None,
    ) -> None:
        """Serve one model from several hosts, with vLLM on Ray. Only for a trusted network.

        Example: inhouse cluster head 192.168.1.10 --model qwen3.8-27b
        """
        from inhouse.runtime.cli.commands import cluster

        start = cluster.head if role == "head" else cluster.worker
        raise typer.Exit(start(address, nodes, {"model": model, "context": context, "host": host, "port": port}))

    @app.command()
    def doctor(
        test: Annotated[bool, Option("--test", help="Prove the host with a stored model, and write a report.")] = False,
        model: Annotated[
            str | None, Option(metavar="MODEL", help="The model to test with.", autocompletion=choices.models)
        ] = None,
        as_json: Annotated[bool, Option("--json", help="Print the findings as JSON.")] = False,
    ) -> None:
        """Show this host's hardware, what is ready, and the best model for it.

        Example: inhouse doctor --test
        """
        if test:
            from inhouse.runtime.cli.commands import selftest

            raise typer.Exit(selftest.check_host({"model": model}, as_json=as_json))
        if model:
            raise UsageProblem("--model is for a test.", "Add --test, or leave it out.")
        from inhouse.runtime.cli.commands import doctor

        raise typer.Exit(doctor.doctor(as_json))
