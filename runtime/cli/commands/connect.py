"""inhouse connect"""

import asyncio
import contextlib
import shlex
from collections.abc import Mapping
from dataclasses import replace

from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.models.catalog import Entry
from inhouse.models.profile import AGENT_CONTEXT
from inhouse.runtime.api.address import served_name
from inhouse.runtime.clients import catalog
from inhouse.runtime.clients.server import KeyRefused, Server, address, ask
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.planning.planner import least_context


def connect(name: str, url: str | None, flags: Mapping[str, object]) -> int:
    client = catalog.find(name)
    paths = locate()
    terminal = Terminal()
    settings = load(paths.settings, **flags)
    url = address(url, settings)
    key = settings.api_key.get_secret_value()
    # A server that cannot be asked may still be holding the memory.
    provisioner = Provisioner(paths, settings, probe().idle(), terminal, slots=settings.parallel)
    choice = provisioner.choose(settings.model) if settings.model else None
    try:
        server = asyncio.run(ask(url, key, choice.name if choice else None))
    except KeyRefused as problem:
        raise Problem(problem.cause, "Set INHOUSE_API_KEY in this terminal too, then try again.") from problem
    except Problem:
        model, context = _planned(provisioner, choice or provisioner.choose(None))
        server = Server(url, model, context, bool(key))
        terminal.note(f"No server at {url} lists {model}, so its context is an estimate. Run this again once one does.")
    server = replace(server, embedder=served_name(provisioner.served_embedder.name))
    if warning := client.shortfall(server.context):
        terminal.note(warning)
    exports = "\n".join(
        f"export {variable}={_for_shell(value, server)}" for variable, value in client.variables.items()
    )
    terminal.note(client.where)
    terminal.result(server.fill(client.settings) or exports)
    if client.settings and exports:
        terminal.note(f"Also put these in your shell:\n{exports}")
    return 0


def _for_shell(template: str, server: Server) -> str:
    """Return a variable's value as a shell reads it. The key is named, and never shown."""
    return '"${INHOUSE_API_KEY:-none}"' if template == "{{ key }}" else shlex.quote(server.fill(template))


def _planned(provisioner: Provisioner, choice: Entry) -> tuple[str, int]:
    """Return the name and context that a server on this host would give the model."""
    settings = provisioner.settings
    geometry = provisioner.library.geometry(choice) if provisioner.library.file(choice) or choice.shape else None
    if not geometry:
        return served_name(choice.name), settings.context or AGENT_CONTEXT
    context = settings.context
    with contextlib.suppress(Problem):  # The server may be meant for a larger host.
        context = provisioner.chooser.fit(choice, geometry, settings.parallel).load.context
    return served_name(choice.name), least_context(geometry.shape, context)
