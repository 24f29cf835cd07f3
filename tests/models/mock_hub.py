"""As much of the hub's HTTP interface as a download uses, with the faults of real mirrors."""

import hashlib
import json
import re

REPOSITORY = "acme/model"


class MockHub:
    def __init__(self):
        self.files = {}
        self.refusal = None
        """A status, a body and headers with which to answer everything."""
        self.busy = []
        """For each coming request, such a refusal, or None to answer it."""
        self.cuts = []
        """For each coming download, how many bytes arrive before the connection drops."""
        self.stalls = False
        """Whether a download that is cut goes silent instead, until the client leaves."""
        self.honours_range = self.states_length = True
        self.garble = lambda data: data
        self.starts = []
        """The offset that each download asked for."""
        self.requests = []

    def __call__(self, exchange):
        self.requests.append((exchange.path, exchange.headers["Authorization"]))
        name = exchange.path.partition(f"/{REPOSITORY}/resolve/main/")[2]
        if refusal := self.busy.pop(0) if self.busy else self.refusal:
            exchange.send(*refusal)
        elif exchange.path.startswith(f"/api/models/{REPOSITORY}"):
            siblings = [{"rfilename": name} for name in self.files]
            exchange.send(200, json.dumps({"id": REPOSITORY, "siblings": siblings}).encode())
        elif name not in self.files:
            exchange.send(404)
        elif exchange.command == "HEAD":
            data = self.files[name]
            exchange.send(200, headers={"ETag": f'"{_digest(name, data)}"', "Content-Length": len(data)})
        else:
            self._download(exchange, self.garble(self.files[name]))

    def _download(self, exchange, data):
        start = int(re.sub(r"\D", "", exchange.headers.get("Range", "0")))
        self.starts.append(start)
        status, body = (206, data[start:]) if start and self.honours_range else (200, data)
        headers = {"Content-Length": len(body)} if self.states_length else {}
        sent = body[: self.cuts.pop(0)] if self.cuts else body
        exchange.send(status, sent, headers)
        if self.stalls and sent != body:
            exchange.rfile.read()


def _digest(name, data):
    if name.endswith(".json"):
        return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
    return hashlib.sha256(data).hexdigest()
