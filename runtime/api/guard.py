"""Who may call, and with how much. Nothing reaches a route that has not passed here."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inhouse.runtime.api.errors import Refusal

MAX_BODY = 8 * 2**20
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

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self.access.check(scope)
            unread = [await _whole_body(receive)]
        except Refusal as refusal:
            await refusal.response(scope["path"])(scope, receive, send)
            return

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self.app(scope, replay, send)


async def _whole_body(receive: Receive) -> Message:
    """Read the whole body, counting as it comes, since one that is sent in chunks announces no length."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY:
            raise Refusal(TOO_LARGE, 413)
        if not message.get("more_body"):
            return {"type": "http.request", "body": bytes(body)}
    return message
