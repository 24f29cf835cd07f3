"""HTTP on 127.0.0.1, for the mock servers."""

import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Exchange(BaseHTTPRequestHandler):
    def do_GET(self):
        with contextlib.suppress(ConnectionError):  # A client may hang up.
            self.server.answer(self)

    do_HEAD = do_POST = do_GET

    def send(self, status, body=b"", headers=()):
        """Without a Content-Length among `headers`, the body ends where the connection does."""
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(answer):
    """The address of a server that passes each Exchange to `answer`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        server.answer = answer
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def refusing():
    """An address whose port is ours and does not listen."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"
