"""The private folders in which engines listen. This is apart from `process`, which imports an HTTP client."""

from pathlib import Path

from inhouse.hardware import scratch

SOCKETS = "inhouse-engine-"
"""How the name of each such folder in /tmp begins."""


def socket_folders() -> list[Path]:
    return scratch.folders(SOCKETS)
