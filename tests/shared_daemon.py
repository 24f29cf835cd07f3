"""One real daemon for all the tests of this process, so that Python, the embedder and Chroma load only once."""

import functools
import tempfile
from pathlib import Path

from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.daemon import address
from inhouse.runtime.daemon.link import Link, ask_all

IDLE_SECONDS = 1800
"""How long the daemon outlives a test run that was killed. Were it to end within a test, that test would fail."""


@functools.cache
def _temporary_home():
    """Return the daemon's home. It is deleted when this process ends, and that ends the daemon."""
    return tempfile.TemporaryDirectory(prefix="daemon-home-")


def join(paths):
    """Lead the commands of the home at `paths` to the shared daemon, and start that if it does not run."""
    home = Path(_temporary_home().name).resolve()
    shared = Paths(home, home, home / "cache")
    Link(shared, Settings(idle_seconds=IDLE_SECONDS)).ask("status")
    address.folder(paths).mkdir(mode=0o700)
    address.own_socket(paths).symlink_to(address.own_socket(shared))


def leave(paths):
    """Unload the engines that a test has loaded, and take its home's link to the shared daemon away."""
    if not address.own_socket(paths).is_symlink():
        return
    for daemon in ask_all(paths, "status"):
        for engine in daemon["engines"]:
            ask_all(paths, "stop", engine["model"])
    address.own_socket(paths).unlink()
    address.folder(paths).rmdir()
