"""A dev server for the model to start as a job. It serves a page, which shows what a WebSocket says."""

import socket

from tests.scripted import call

SOURCE = """
import base64, hashlib, http.server, sys

PAGE = b"<script>new WebSocket(`ws://${location.host}/`).onmessage = m => document.write(m.data)</script>"

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            proof = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
            status, body = 101, b"\\x81\\x08Reloaded"
            headers = {"Upgrade": "websocket", "Connection": "Upgrade"}
            headers["Sec-WebSocket-Accept"] = base64.b64encode(proof).decode()
        else:
            status, body, headers = 200, PAGE, {"Content-Type": "text/html", "Content-Length": len(PAGE)}
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def starting(project):
    """Return a free port, and the model's calls that start the server on it and wait until it answers."""
    (project / "serve.py").write_text(SOURCE)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    wait = f"until : </dev/tcp/127.0.0.1/{port}; do sleep 0.05; done 2>/dev/null"
    return port, [call("bash", command=f"python3 serve.py {port}", background=True), call("bash", command=wait)]


def is_served(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
