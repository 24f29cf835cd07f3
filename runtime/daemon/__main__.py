"""The daemon's entry point. link.py passes the three folders, the idle time in seconds and the expected version."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path

from inhouse.runtime.config.paths import Paths
from inhouse.runtime.daemon import address
from inhouse.runtime.daemon.server import Daemon

if __name__ == "__main__":
    *folders, idle_seconds, expected = sys.argv[1:]
    if address.version() != expected:
        sys.exit("inhouse has been updated since this command began, so start the command again.")
    if os.fork():  # The command is left no child to wait for.
        os._exit(0)
    os.umask(0o077)
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(Daemon(Paths(*map(Path, folders)), float(idle_seconds)).run())
