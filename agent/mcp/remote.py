"""The transports over HTTP, and signing in. Every request passes the offline gate."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.oauth import FileOAuthStore, OAuthApp, UserAuth, authorize_in_browser
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from inhouse.agent.mcp.connection import MAX_BYTES, TransportListener
from inhouse.models import offline

WHAT = "an MCP server"


def signed_in(url: str, store: Path, *, in_browser: bool = False) -> UserAuth:
    """Return a sign-in that uses and renews the stored tokens. Only with `in_browser` does it get new ones."""
    app = OAuthApp(
        "inhouse",
        store=FileOAuthStore(store, encryption_key=None),
        authorization_handler=authorize_in_browser if in_browser else None,
        http_client_factory=lambda: offline.http_client(url, "an MCP server's sign-in"),
    )
    return app.auth(url, user_id="local")


@contextlib.asynccontextmanager
async def transport(
    url: str, headers: Mapping[str, str], auth: httpx2.Auth | None, listener: TransportListener, *, legacy: bool = False
) -> AsyncIterator[Any]:
    """Open the streams to a server. The connection sets the deadlines, so the HTTP client has none."""

    async def watch(response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = CappedStream(response.stream, listener)
        if response.request.method == "POST" or legacy:
            listener.error_output = f"HTTP {response.status_code} {response.reason_phrase}" if response.is_error else ""

    http = offline.http_client(url, WHAT, headers={"Accept-Encoding": "identity", **headers}, auth=auth, timeout=None)
    http.event_hooks["response"].append(watch)
    if legacy:
        async with sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=None) as streams:
            yield streams
    else:
        async with http, streamable_http_client(url, http_client=http, max_sse_event_size=None) as streams:
            yield streams


class CappedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, listener: TransportListener) -> None:
        self._stream = stream
        self._listener = listener

    async def __aiter__(self) -> AsyncIterator[bytes]:
        left = MAX_BYTES
        async for data in self._stream:
            left -= len(data)
            if left < 0:
                self._listener.end(f"was cut off for sending more than {MAX_BYTES // 2**20} MiB in one response")
                return
            yield data

    async def aclose(self) -> None:
        await self._stream.aclose()
