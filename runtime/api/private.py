"""A server for one client, in the process that runs that client."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn

from inhouse.runtime.api.address import base_url
from inhouse.runtime.api.app import application
from inhouse.runtime.api.guard import Access
from inhouse.runtime.api.served_models import ServedModels


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave the signals alone, since they are meant for the client."""
        yield


@contextlib.asynccontextmanager
async def private_server(models: ServedModels, key: str) -> AsyncIterator[str]:
    """Serve the APIs, and yield their address. The port is a free one, so that nobody else comes to rely on it."""
    app = application(models, Access(key))
    server = _Server(uvicorn.Config(app, lifespan="off", ws="none", log_level="critical", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield base_url(*listener.getsockname(), tls=False)
        finally:
            server.should_exit = True
            await serving
