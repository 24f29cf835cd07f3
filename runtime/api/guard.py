"""Who may call, and with how much. Nothing reaches a route that has not passed here."""

import asyncio
import contextlib
import hmac
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inhouse.runtime.api.errors import Refusal

MAX_BODY = 32 * 2**20
"""Anthropic's own limit, up to which its clients let the images in a history pile up."""
MAX_HELD = 96 * 2**20
"""How many bytes the bodies of all requests may have together."""
SMALL_BODY = 2**18
"""A body of this size is let in whatever the others hold."""
STALL_SECONDS = 10
UPLOAD_SECONDS = 120
LOOPBACK = ("localhost", "127.0.0.1", "::1")
TOO_LARGE = f"The body is over the limit of {MAX_BODY // 2**20} MiB. Send less at once."


@dataclass(frozen=True)
class Access:
    key: str = ""
    hosts: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()
    key_remedy: str = "Send the server's INHOUSE_API_KEY."
    is_keyless: Callable[[str], bool] = lambda path: path == "/health"
    has_page: bool = False
    """Whether it serves a page, whose calls then name the server itself as their origin."""

    def check(self, scope: Scope) -> None:
        """Refuse a request that may not be made.

        A web page can reach the loopback too, but gives itself away by its Origin or, after DNS rebinding, its Host.
        """
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        origin = headers.get("origin")
        name = host_name(host)
        if name not in (*LOOPBACK, scope["server"][0], *self.hosts):
            raise Refusal(f"The host {host!r} is not allowed. To allow it, serve with: --allow-host {name}", 403)
        own = (f"http://{host}", f"https://{host}") if self.has_page else ()
        if origin not in (None, *own, *self.origins):
            raise Refusal(f"The origin {origin!r} is not allowed. To allow it, serve with --allow-origin.", 403)
        if self.key and not self.is_keyless(scope["path"]):
            offered = headers.get("authorization", "").partition(" ")[2], headers.get("x-api-key", "")
            if not any(hmac.compare_digest(key.encode("latin-1"), self.key.encode()) for key in offered):
                raise Refusal(f"The key is missing or wrong. {self.key_remedy}", 401, "invalid_api_key")
        if int(headers.get("content-length", 0)) > MAX_BODY:
            raise Refusal(TOO_LARGE, 413)


def host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


@dataclass
class Guard:
    app: ASGIApp
    access: Access
    _held: int = 0
    """How many bytes the bodies of all requests in progress have."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = []

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        with contextlib.ExitStack() as holding:
            try:
                self.access.check(scope)
                # No keyless path reads a body, and holding one would let anyone use up the room of those with the key.
                if not self.access.is_keyless(scope["path"]):
                    unread.append(await self._whole_body(receive, holding))
            except Refusal as refusal:
                holding.close()
                await refusal.response(scope["path"])(scope, receive, send)
            else:
                await self.app(scope, replay, send)

    async def _whole_body(self, receive: Receive, holding: contextlib.ExitStack) -> Message:
        """Read the whole body, counting as it comes, since one that is sent in chunks announces no length."""
        body = bytearray()
        size = 0
        holding.callback(lambda: self._hold(-size))
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while (message := await asyncio.wait_for(receive(), STALL_SECONDS))["type"] == "http.request":
                    body += message.get("body", b"")
                    self._hold(len(body) - size)
                    size = len(body)
                    if size > MAX_BODY:
                        raise Refusal(TOO_LARGE, 413)
                    if size > SMALL_BODY and self._held > MAX_HELD:
                        raise Refusal("Too many large requests are in progress. Try again.", 429, "overloaded")
                    if not message.get("more_body"):
                        return {"type": "http.request", "body": bytes(body)}
        except TimeoutError:
            raise Refusal("The body did not arrive in time. Send it again.", 408) from None
        return message

    def _hold(self, size: int) -> None:
        self._held += size
