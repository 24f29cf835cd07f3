"""A host with two addresses. One is a Python mirror that has its own authority, wants a token, and has one package."""

import io
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from inhouse.agent.sandbox.proxy.certificates import server_context

MIRROR = "10.0.0.2"
OTHER = "10.0.0.3"
TOKEN = "hush"
WHEEL = "/files/greeter-1-py3-none-any.whl"
GREETER = """
import json, sys

def main():
    for request in map(json.loads, sys.stdin):
        answer = {"error": {"code": -32601, "message": "No such method."}}
        if request["method"] == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "greeter", "version": "1"}}
            answer = {"result": about | {"protocolVersion": request["params"]["protocolVersion"]}}
        if request["method"] == "tools/list":
            answer = {"result": {"tools": []}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
FILES = {
    "greeter.py": GREETER,
    "greeter-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1\n",
    "greeter-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "greeter-1.dist-info/entry_points.txt": "[console_scripts]\ngreeter = greeter:main\n",
    "greeter-1.dist-info/RECORD": "",
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with Path("requests").open("a") as log:
            print(self.connection.getsockname()[0], self.path, file=log)
        wheel = io.BytesIO()
        with zipfile.ZipFile(wheel, "w") as archive:
            for name, text in FILES.items():
                archive.writestr(name, text)
        page = f'<a href="https://{MIRROR}{WHEEL}">greeter</a>'.encode()
        self.send_response(200 if self.headers["Authorization"] == f"Bearer {TOKEN}" else 401)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body := wheel.getvalue() if self.path == WHEEL else page)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    context, authority = server_context([MIRROR, OTHER])
    Path("ca.crt").write_text(authority)
    server = ThreadingHTTPServer(("", 443), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print(flush=True)
    server.serve_forever()
