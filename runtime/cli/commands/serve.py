"""inhouse serve"""

import asyncio
import contextlib
import functools
import ipaddress
import json
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

import uvicorn

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import probe
from inhouse.runtime.api.address import base_url
from inhouse.runtime.api.app import application
from inhouse.runtime.api.guard import Access, host_name
from inhouse.runtime.api.served_models import ServedModels
from inhouse.runtime.api.service import RequestLimit, Service
from inhouse.runtime.config.paths import Paths, locate
from inhouse.runtime.config.settings import Settings, load
from inhouse.runtime.console import folders
from inhouse.runtime.console.app import beside
from inhouse.runtime.console.key import key_for
from inhouse.runtime.console.site import Site
from inhouse.runtime.daemon.free_memory import host_for_planning
from inhouse.runtime.daemon.pool import Pool
from inhouse.runtime.daemon.shared_pool import SharedPool
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning import backends
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.chat import Reply, Request
from inhouse.serving.generation.completion import Gap

Recorder = Callable[[Request | Gap, Reply], None]


def serve(flags: Mapping[str, object]) -> int:
    paths = locate()
    terminal = Terminal()
    settings = load(paths.settings, **flags)
    _check_tls(settings)
    listed = folders.listed(settings, paths)
    logging.basicConfig(format="%(message)s")
    with _listening(settings) as listener, prompt_log(settings.log_prompts) as record:
        serving = provisioned(paths, settings, terminal, record, functools.partial(terminal.note, style="dim"))

        async def run() -> None:
            async with serving as served:
                pool = served.pool
                shared_pool = SharedPool(pool, asyncio.get_running_loop()) if isinstance(pool, Pool) else None
                site = Site(served.provisioner, flags, served.first.entry, served, listed, shared_pool)
                await _serve(site, listener, terminal)

        asyncio.run(run())
    raise KeyboardInterrupt  # Nothing else ends it.


def provisioned(
    paths: Paths, settings: Settings, terminal: Terminal, record: Recorder, note: Callable[[str], None]
) -> contextlib.AbstractAsyncContextManager[ServedModels]:
    """Fetch what a server lacks, and return its models. The first of them is loaded while they are entered."""
    host = host_for_planning(probe(), paths, settings)
    provisioner = Provisioner(paths, settings, host, terminal, slots=settings.parallel)
    choice = provisioner.choose(settings.model)
    first_run = provisioner.announce(choice, ask=not settings.model)
    pool = backends.pool_for(provisioner)
    choice = provisioner.obtain(choice)
    first = backends.pooled(pool, choice, provisioner, settings.parallel, is_firm=False)
    try:
        embedder = provisioner.load_embedder(may_fetch=first_run)
    except Problem as problem:
        terminal.note(f"The route for embeddings is off. {problem.cause} {problem.remedy}")
        embedder = None

    @contextlib.asynccontextmanager
    async def loaded() -> AsyncIterator[ServedModels]:
        async with backends.loaded(first, pool):
            places = RequestLimit(settings.parallel + settings.queue)
            service = Service(choice, first, places, embedder, record, note, provisioner.served_embedder)
            yield ServedModels(service, provisioner, pool)

    return loaded()


async def _serve(site: Site, listener: socket.socket, terminal: Terminal) -> None:
    settings = site.settings
    first = site.served_models.first
    url = base_url(settings.host, listener.getsockname()[1], tls=bool(settings.tls_cert))
    key = key_for(settings, site.paths, url)
    server = _Server(_config(site, key.value))
    terminal.result(f"Serving {first.name} at {url}/v1, with a context of {first.context:,} tokens.")
    terminal.note(key.invitation)
    terminal.note("For a client's settings, run: inhouse connect CLIENT. To stop, press Ctrl-C.")
    async with site.running():
        await server.serve([listener])
        at_work = [live.terms.folder for live in site.registry.conversations if live.is_busy and not live.task]
    terminal.note("The server has stopped.")
    for folder in at_work:
        terminal.note(f"A task in {folder} was interrupted. To go on with it, run there: inhouse resume")


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: object) -> None:
        """Stop serving. uvicorn would raise each signal again, and a second one in the event loop is a traceback."""
        self.should_exit = True


def _config(site: Site, console_key: str) -> uvicorn.Config:
    settings = site.settings
    hosts = (*map(host_name, settings.allow_host), settings.host.lower(), socket.gethostname().lower())
    origins = tuple(origin.rstrip("/") for origin in settings.allow_origin)
    access = Access(settings.api_key.get_secret_value(), hosts, origins)
    return uvicorn.Config(
        beside(application(site.served_models, access), site, access, console_key),
        lifespan="off",
        ws="none",
        log_level="critical",
        proxy_headers=False,
        timeout_graceful_shutdown=1,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )


def _check_tls(settings: Settings) -> None:
    try:
        if settings.tls_cert or settings.tls_key:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert or "", settings.tls_key, "")
    except OSError as error:
        raise UsageProblem(
            f"The TLS certificate or its key cannot be loaded: {error.strerror}.",
            "Give --tls-cert and --tls-key two PEM files that belong together, with no passphrase.",
        ) from error


def _listening(settings: Settings) -> socket.socket:
    """Open the server's socket. This comes before the model loads, so that a busy port is known at once."""
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        if not (ipaddress.ip_address(address[0]).is_loopback or settings.api_key.get_secret_value()):
            raise UsageProblem(
                f"Other machines could reach {settings.host}, so it needs a key.",
                "Set INHOUSE_API_KEY, for example to the output of: openssl rand -hex 24",
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", 0)
        reason = os.strerror(number) if number > 0 else "no such host"
        raise Problem(
            f"Cannot listen on {settings.host}, port {settings.port}: {reason}.", "Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets that it made.
    return listener


@contextlib.contextmanager
def prompt_log(path: Path | None) -> Iterator[Recorder]:
    if path is None:
        yield lambda request, reply: None
        return
    with open(path, "a", buffering=1, opener=lambda name, flags: os.open(name, flags, 0o600)) as log:

        def record(request: Request | Gap, reply: Reply) -> None:
            fields = {name: value for name, value in asdict(request).items() if not callable(value)}
            print(json.dumps({"format": 1, "request": fields, "reply": asdict(reply)}), file=log)

        yield record
