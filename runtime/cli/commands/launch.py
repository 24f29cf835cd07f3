"""inhouse launch"""

import asyncio
import contextlib
import io
import os
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence

import typer

from inhouse.hardware import scratch
from inhouse.hardware.host import probe
from inhouse.runtime.clients import catalog, foreground, invocation, network
from inhouse.runtime.clients.server import NoServer, Server, address, ask
from inhouse.runtime.config.paths import Paths, locate
from inhouse.runtime.config.settings import Settings, load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.provisioner import Provisioner


def launch(name: str, arguments: Sequence[str], url: str | None, flags: Mapping[str, object], no_network: bool) -> int:
    client = catalog.find(name, to_launch=True)
    invocation.require_launchable(client)
    if no_network:
        network.require()
    paths = locate()
    terminal = Terminal()
    settings = load(paths.settings, **flags)
    key = settings.api_key.get_secret_value()

    async def run(server: Server) -> int:
        with scratch.watched_folder("inhouse-launch-") as folder, contextlib.ExitStack() as stack:
            entry = stack.enter_context(network.only_to(server.url)) if no_network else []
            start = invocation.prepare(client, server, key, arguments, folder)
            terminal.note(f"{client.name} uses {server.model} at {server.url}, with a context of {server.context:,}.")
            if warning := client.shortfall(server.context):
                terminal.note(warning, "yellow")
                # The client's own screen would hide the warning.
                if os.isatty(0) and not typer.confirm("Launch it all the same?", err=True):
                    return 1
            if not no_network and sys.platform == "linux":
                terminal.note(f"To let it reach nothing else, run: inhouse launch {client.name} --no-network", "dim")
            with contextlib.redirect_stderr(io.StringIO()) as notes:  # They would spoil the client's screen.
                status = await foreground.run([*entry, *start.command], start.variables)
            sys.stderr.write(notes.getvalue())
            return status

    model = settings.model and Provisioner(paths, settings, probe().idle(), terminal).choose(settings.model).name
    expected = address(url, settings)
    try:
        running = asyncio.run(ask(expected, key, model))
    except NoServer:
        if url:
            raise
        terminal.note(f"Starting a server for this client, since none answers at {expected}.")
        return _with_own_server(run, paths, settings, terminal)
    return asyncio.run(run(running))


def _with_own_server(
    run: Callable[[Server], Awaitable[int]], paths: Paths, settings: Settings, terminal: Terminal
) -> int:
    """Serve from this process while `run` lasts, so that the server cannot outlive it."""
    # Imported here, since they are slow to load and needless beside a running server.
    from inhouse.runtime.api.private import private_server
    from inhouse.runtime.cli.commands import serve

    key = settings.api_key.get_secret_value()
    with serve.prompt_log(settings.log_prompts) as record:
        models = serve.provisioned(paths, settings, terminal, record, lambda line: None)

        async def serving() -> int:
            async with models as loaded, private_server(loaded, key) as url:
                return await run(await ask(url, key, None))

        return asyncio.run(serving())
