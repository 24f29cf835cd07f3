"""The HTTP proxy by which commands reach mirrors and granted hosts.

It reads each request for a mirror, also inside TLS, and makes that download itself. So a command uses the mirror's real
URLs, which is what lock files and caches record, but never holds the login and cannot upload. A redirect goes back to
the command, whose next request is judged like any other.
"""

import base64
import collections
import contextlib
import hmac
import secrets
import socket
import socketserver
import ssl
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import httpx2

from inhouse.agent.rules.network import Address
from inhouse.agent.sandbox.proxy.access import Access
from inhouse.agent.sandbox.proxy.certificates import server_context, trusting
from inhouse.agent.sandbox.tiers.ports import splice
from inhouse.hardware.errors import Problem
from inhouse.models import offline

REQUEST_HEADERS = ("accept", "accept-encoding", "user-agent", "range", "if-range", "if-none-match", "if-modified-since")
RESPONSE_HEADERS = (
    *("content-type", "content-encoding", "content-length", "content-range", "content-disposition", "accept-ranges"),
    *("location", "etag", "last-modified", "date", "cache-control", "expires", "vary", "retry-after"),
)
"""Only these headers pass. Others could change a request's method, or hand over a session's cookie."""
MOST_REFUSALS = 8
TIMEOUT = httpx2.Timeout(600, connect=15)
"""A mirror may fetch a large file whole before it answers."""


class ProxyServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, access: Access) -> None:
        trust = trusting(access.mirrors.ca)
        self.access = access
        self.refusals = collections.deque[str](maxlen=MOST_REFUSALS)
        # For a mirror that is named by its IP address, npm expects the proxy's own name.
        self.tls, own = server_context({"localhost", *(address.host for address in access.proxied)})
        self.authorities = "".join([own, *map(ssl.DER_cert_to_PEM_cert, trust.get_ca_certs(binary_form=True))])
        """All that commands are to trust, in PEM."""
        self.transport = httpx2.HTTPTransport(verify=trust)  # Unlike a client, it keeps no cookies.
        self.login = f"sandbox:{secrets.token_hex(16)}"
        """What the proxy itself asks for, since other users of this machine can connect to it."""
        super().__init__(("127.0.0.1", 0), Handler)


class Handler(BaseHTTPRequestHandler):
    server: ProxyServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    rbufsize = 0
    """Nothing is read ahead, since what follows a request may belong to TLS or to a tunnel."""
    tunnel: Address | None = None
    """The mirror that this connection has asked to be connected to."""

    def handle(self) -> None:
        with contextlib.suppress(OSError, httpx2.TransportError):  # The command sees its connection end early.
            super().handle()

    def finish(self) -> None:
        super().finish()
        self.request.close()

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, since the terminal is the user's."""

    def answer(self) -> None:
        if not (self.tunnel or self._has_login()):
            self._refuse(HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, "This proxy is for inhouse's sandbox")
            return
        access = self.server.access
        try:
            address = self.tunnel or Address.of(self.path)
            if address in access.proxied:
                self._serve_mirror(address)
            elif address in access.hosts or access.has_network:
                self._pass_through(address)
            else:
                remedy = "The user can add it to more in [mirrors], or to hosts in [sandbox]"
                self._refuse(HTTPStatus.FORBIDDEN, f"The sandbox may not reach {address}. {remedy}")
        except (ValueError, httpx2.InvalidURL):
            self._refuse(HTTPStatus.BAD_REQUEST, "The request does not name a valid URL")
        except Problem as problem:
            self._refuse(HTTPStatus.FORBIDDEN, f"{problem.cause} {problem.remedy}")

    do_CONNECT = do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer

    def _has_login(self) -> bool:
        given = self.headers.get("Proxy-Authorization", "").rpartition(" ")[2]
        return hmac.compare_digest(given.encode(), base64.b64encode(self.server.login.encode()))

    def _serve_mirror(self, address: Address) -> None:
        scheme = self.server.access.proxied[address]
        has_body = "Transfer-Encoding" in self.headers or self.headers.get("Content-Length", "0") != "0"
        if self.command == "CONNECT" and not self.tunnel:
            self._accept_tunnel()
            self.tunnel = address
            self.close_connection = False
            if scheme == "https":
                self.request = self.server.tls.wrap_socket(self.connection, server_side=True)
                self.setup()
        elif self.command in ("GET", "HEAD") and not has_body:
            self._download(httpx2.URL(f"{scheme}://{address}").copy_with(raw_path=self._target), address)
        else:
            self._refuse(HTTPStatus.FORBIDDEN, f"The sandbox may only download from the mirror at {address}")

    @property
    def _target(self) -> bytes:
        """The request's path and query."""
        url = urlsplit(self.path)
        return ("/" + url.path.removeprefix("/") + (f"?{url.query}" if url.query else "")).encode("latin-1")

    def _download(self, url: httpx2.URL, address: Address) -> None:
        offline.before_contact(address.host, "a mirror")
        headers = {name.encode(): self.headers[name].encode() for name in REQUEST_HEADERS if name in self.headers}
        if login := self.server.access.authorization(address, url.raw_path.decode().partition("?")[0]):
            headers[b"authorization"] = login
        request = httpx2.Request(self.command, url, headers=headers, extensions={"timeout": TIMEOUT.as_dict()})
        try:
            response = self.server.transport.handle_request(request)
        except httpx2.TransportError as error:
            self._refuse(HTTPStatus.BAD_GATEWAY, _explained(error, address))
            return
        with contextlib.closing(response):
            if response.status_code == HTTPStatus.UNAUTHORIZED:  # Passed on, it would have pip ask for a password.
                self._refuse(HTTPStatus.FORBIDDEN, _unauthorized(address, had_login=bool(login)))
            else:
                self._send(response)

    def _send(self, response: httpx2.Response) -> None:
        """Pass a response on as it arrives, framed so that the command can tell if it breaks off."""
        self.send_response_only(response.status_code)
        is_empty = self.command == "HEAD" or response.status_code in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)
        is_chunked = not is_empty and "content-length" not in response.headers
        for name, value in response.headers.raw:
            if name.decode().lower() in RESPONSE_HEADERS:
                self.send_header(name.decode(), value.decode("latin-1"))
        if is_chunked:
            self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for data in response.iter_raw():
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data) if is_chunked else data)
        if is_chunked:
            self.wfile.write(b"0\r\n\r\n")

    def _pass_through(self, address: Address) -> None:
        """Join the command to a granted host, for as long as the connection lasts."""
        offline.before_contact(address.host, "a granted host")
        try:
            outer = socket.create_connection(address, TIMEOUT.connect)
        except OSError as error:
            self._refuse(HTTPStatus.BAD_GATEWAY, f"{address} cannot be reached: {error}")
            return
        with outer:
            outer.settimeout(None)
            if self.command == "CONNECT":
                self._accept_tunnel()
            else:
                outer.sendall(self._head_for_host())
            self.close_connection = True
            splice(self.connection, outer)

    def _head_for_host(self) -> bytes:
        """Return a plain request as its host expects it. It ends the connection, since the next may be for another."""
        kept = [pair for pair in self.headers.items() if not pair[0].lower().startswith(("proxy-", "connection"))]
        headers = "".join(f"{name}: {value}\r\n" for name, value in [*kept, ("Connection", "close")])
        return b"%b %b HTTP/1.1\r\n%b\r\n" % (self.command.encode(), self._target, headers.encode("latin-1"))

    def _accept_tunnel(self) -> None:
        self.send_response_only(HTTPStatus.OK)
        self.end_headers()

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        """Give the reason in the status line too, since that is all that some package managers show."""
        line = " ".join(reason.split()).encode("ascii", "replace")
        self.send_response_only(status, line.decode())
        if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            self.send_header("Proxy-Authenticate", 'Basic realm="inhouse"')
        else:
            self.server.refusals.append(f"{line.decode().removesuffix('.')}.")
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(line) + 1))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(line + b"\n")


def _explained(error: httpx2.TransportError, address: Address) -> str:
    if isinstance(error, httpx2.LocalProtocolError):  # Its text may quote a header, and so the login.
        return f"A header for the mirror at {address} is not valid"
    remedy = " The user can name its authority as ca in [mirrors]" if "CERTIFICATE_VERIFY" in str(error) else ""
    return f"The mirror at {address} cannot be reached: {error or type(error).__name__}.{remedy}"


def _unauthorized(address: Address, *, had_login: bool) -> str:
    if had_login:
        return f"The mirror at {address} refuses the login. The user can correct it in mirror_logins"
    return f"The mirror at {address} wants a login. It is sent only below the URLs in [mirrors], from mirror_logins"
