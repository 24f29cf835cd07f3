import socket

import pytest


@pytest.fixture
def silent_port():
    """Give a port of our own, on which no server listens."""
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        yield silent.getsockname()[1]
