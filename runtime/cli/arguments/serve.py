"""The command line of the server and the daemon."""

import os
from typing import Annotated

import typer
from typer import Argument, Option

from inhouse.runtime.cli.arguments.options import Context, Engine, Host, Model, Port, Think


def add_commands(app: typer.Typer) -> None:
    @app.command()
    def serve(
        given: typer.Context,
        model: Model = None,
        engine: Engine = None,
        context: Context = None,
        think: Think = None,
        host: Host = None,
        port: Port = None,
        folders: Annotated[
            list[str] | None, Option("--folder", metavar="FOLDER", help="Let the console work in this. Repeatable.")
        ] = None,
        allow_host: Annotated[
            list[str] | None, Option(metavar="NAME", help="Accept this Host too. Repeatable.")
        ] = None,
        allow_origin: Annotated[
            list[str] | None, Option(metavar="URL", help="Accept this web page. Repeatable.")
        ] = None,
        tls_cert: Annotated[str | None, Option(metavar="FILE", help="Serve HTTPS with this PEM certificate.")] = None,
        tls_key: Annotated[str | None, Option(metavar="FILE", help="The certificate's key.")] = None,
        parallel: Annotated[int | None, Option(metavar="N", help="Requests that run at once: 8 by default.")] = None,
        queue: Annotated[int | None, Option(metavar="N", help="Requests that may wait: 32 by default.")] = None,
        log_prompts: Annotated[str | None, Option(metavar="FILE", help="Append each prompt and reply to this.")] = None,
    ) -> None:
        """Serve a model through the APIs of OpenAI, Anthropic and Ollama, and the agent through a web console.

        Example: inhouse serve --model qwen3.5-9b --port 9000 --folder ~/code/shop
        """
        from inhouse.runtime.cli.commands import serve

        raise typer.Exit(serve.serve({name: value for name, value in given.params.items() if value not in ((), [])}))

    @app.command(context_settings={"ignore_unknown_options": True})
    def launch(
        client: Annotated[str, Argument(help="claude-code, codex, opencode, qwen-code or aider.")],
        arguments: Annotated[
            list[str] | None, Argument(metavar="[-- ARGUMENTS]", help="The client's own arguments.")
        ] = None,
        model: Model = None,
        context: Context = None,
        port: Port = None,
        url: Annotated[str | None, Option(metavar="ADDRESS", help="A running server. None is started then.")] = None,
        no_network: Annotated[
            bool, Option("--no-network", help="Let the client and its commands reach only the server.")
        ] = False,
    ) -> None:
        """Run another coding agent on the local model. It uses the running server, or else starts one.

        Example: inhouse launch claude-code --no-network -- --continue
        """
        from inhouse.runtime.cli.commands import launch

        flags = {"model": model, "context": context, "port": port}
        # The usual way out would take a client's status of 130 for an interrupted run, and say how to resume it.
        os._exit(launch.launch(client, arguments or [], url, flags, no_network))

    @app.command()
    def connect(
        client: Annotated[
            str,
            Argument(
                help="aider, opencode, codex, claude-code, qwen-code, pi, hermes, openclaw, continue, cline, goose, "
                "openhands or open-webui."
            ),
        ],
        model: Model = None,
        context: Context = None,
        host: Host = None,
        port: Port = None,
        url: Annotated[str | None, Option(metavar="ADDRESS", help="The server as the client sees it.")] = None,
    ) -> None:
        """Print a client's settings for inhouse serve. It asks the running server for its model and context.

        Example: inhouse connect aider --port 9000
        """
        from inhouse.runtime.cli.commands import connect

        raise typer.Exit(connect.connect(client, url, {"model": model, "context": context, "host": host, "port": port}))

    @app.command()
    def ps(as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False) -> None:
        """Show the models that are loaded, and who uses them."""
        from inhouse.runtime.cli.commands import daemon

        daemon.ps(as_json)

    @app.command()
    def stop(model: Annotated[str | None, Argument(help="As inhouse ps names it.")] = None) -> None:
        """Unload a model, or unload them all and end the daemon. One that is in use goes when that use ends."""
        from inhouse.runtime.cli.commands import daemon

        raise typer.Exit(daemon.stop(model))
