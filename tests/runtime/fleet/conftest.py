import contextlib
import json
import socket
import tempfile
import threading
from pathlib import Path

import pytest

from tests.agent.extensions.conftest import put, say  # noqa: F401
from tests.agent.extensions.test_roles import endpoint  # noqa: F401


@pytest.fixture
def impose(tmp_path, monkeypatch, put):  # noqa: F811
    """Write files into a folder that this process takes for /etc/inhouse."""
    (folder := tmp_path / "policy").mkdir()
    monkeypatch.setattr("inhouse.runtime.config.settings.LOCKED", folder / "settings.toml")
    for module in ("session.extensions", "session.extension_files", "mcp_client.listed", "config.rules"):
        monkeypatch.setattr(f"inhouse.runtime.{module}.ORGANISATION", folder)

    def impose(files):
        put({str(folder / name): content for name, content in files.items()})
        return folder

    return impose


class Syslog:
    def __init__(self, address):
        self.address = address
        self.datagrams = []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(address))
        address.chmod(0o666)
        self._thread = threading.Thread(target=self._receive, daemon=True)
        self._thread.start()

    def _receive(self):
        with self._socket:
            while datagram := self._socket.recv(2**16):
                self.datagrams.append(datagram.decode("ascii"))

    def close(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(OSError):
            sender.sendto(b"", str(self.address))
        self._thread.join()

    def records(self):
        """Stop listening, and return all that was sent."""
        self.close()
        return [json.loads(datagram.partition(": ")[2]) for datagram in self.datagrams]


@pytest.fixture
def syslog():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        Path(folder).chmod(0o755)
        with contextlib.closing(Syslog(Path(folder, "log"))) as listening:
            yield listening
