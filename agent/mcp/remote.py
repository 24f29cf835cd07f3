"""The transports over HTTP, and signing in. Every request passes the offline gate."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.oauth import FileOAuthStore, OAuthApp, UserAuth, authorize_in_browser
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from inhouse.agent.mcp.connection import MAX_BYTES, Signs
from inhouse.models import offline

WHAT = "an MCP server"


def signed_in(url: str, store: Path, *, in_browser: bool = False) -> UserAuth:
    """Uses and renews the stored tokens. Only `in_browser` does it get new ones, when the server asks for them."""
    app = OAuthApp(
        "inhouse",
        store=FileOAuthStore(store, encryption_key=None),
        authorization_handler=authorize_in_browser if in_browser else None,
        http_client_factory=lambda: offline.http_client(url, "an MCP server's sign-in"),
    )
    return app.auth(url, user_id="local")


@contextlib.asynccontextmanager
async def transport(
    url: str, headers: Mapping[str, str], auth: httpx2.Auth | None, signs: Signs, *, legacy: bool = False
) -> AsyncIterator[Any]:
    """The connection sets the deadlines, so the client has none."""

    async def watch(response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = Capped(response.stream, signs)
        if response.request.method == "POST" or legacy:
            signs.said = f"HTTP {response.status_code} {response.reason_phrase}" * response.is_error

    http = offline.http_client(url, WHAT, headers={"Accept-Encoding": "identity", **headers}, auth=auth, timeout=None)
    http.event_hooks["response"].append(watch)
    if legacy:
        async with sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=None) as streams:
            yield streams
    else:
        async with http, streamable_http_client(url, http_client=http, max_sse_event_size=None) as streams:
            yield streams


class Capped(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, signs: Signs) -> None:
        self._stream, self._signs = stream, signs

    async def __aiter__(self) -> AsyncIterator[bytes]:
        left = MAX_BYTES
        async for data in self._stream:
            if (left := left - len(data)) < 0:
                self._signs.end(f"was cut off for sending more than {MAX_BYTES // 2**20} MiB in one response")
                return
            yield data

    async def aclose(self) -> None:
        await self._stream.aclose()
