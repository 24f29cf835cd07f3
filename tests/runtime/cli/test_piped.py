import os
import socket

import pytest

from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.cli import piped


@pytest.fixture
def read(monkeypatch):
    """Reads from a descriptor as if it were standard input, and waits for nothing before it says so."""
    monkeypatch.setattr(piped, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(os, "isatty", lambda _: False)

    def read(descriptor, tell=pytest.fail, **options):
        with os.fdopen(descriptor) as stdin:
            monkeypatch.setattr("sys.stdin", stdin)
            return piped.read(tell, **options)

    return read


@pytest.mark.parametrize("is_blocking", [True, False])
@pytest.mark.parametrize("early", ["", "early "])
def test_a_slow_pipe_is_waited_for_and_that_is_said_once(read, early, is_blocking):
    reader, writer = os.pipe()
    os.set_blocking(reader, is_blocking)
    os.write(writer, early.encode())
    told = []

    def write_the_rest(text):
        told.append(text)
        os.write(writer, b"late\r\n")
        os.close(writer)

    assert read(reader, write_the_rest) == f"{early}late"
    assert told == [piped.WAITING]


def test_a_silent_socket_is_left_out_unless_the_user_insists(read):
    ours, theirs = socket.socketpair()
    told = []

    def write(_):
        theirs.sendall(b"late")
        theirs.shutdown(socket.SHUT_WR)

    with ours, theirs:
        assert read(os.dup(ours.fileno()), told.append) == ""
        assert told == [piped.SILENT_SOCKET]
        assert read(os.dup(ours.fileno()), write, insists=True) == "late"


def test_a_socket_that_has_text_is_read(read):
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(b"text")
    assert read(ours.detach()) == "text"


@pytest.mark.parametrize("mode", [os.O_RDONLY, os.O_WRONLY])
def test_nothing_is_said_of_the_null_device_even_as_nohup_opens_it(read, mode):
    assert read(os.open(os.devnull, mode)) == ""


def test_endless_input_is_refused(read):
    with pytest.raises(UsageProblem, match="is not text"):
        read(os.open("/dev/zero", os.O_RDONLY))
