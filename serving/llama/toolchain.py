"""Compilers of our own from conda-forge, for a host that has a GPU's driver and nothing to build with."""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from inhouse.models import offline
from inhouse.models.jobs import PIP, PIP_REMEDY, making, require_space, run_job
from inhouse.models.progress import Progress

RATTLER = "py-rattler==0.30.0"
"""conda's own library, so that the user needs no conda."""
INSTALL = """
import asyncio, os, sys
library, prefix, cache, *specs = sys.argv[1:]
sys.path.insert(0, library)
import rattler

async def main():
    gateway, host = rattler.Gateway(cache_dir=cache), rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, gateway=gateway, virtual_packages=host)
    await rattler.install(records, prefix, cache_dir=cache, show_progress=False)

asyncio.run(main())
os._exit(0)  # Its threads can crash an orderly exit.
"""
DISK = 6 * 2**30


def toolchain(packages: Sequence[str], cache: Path, progress: Progress) -> Path:
    """Made in place, since its programs hold their path. It stays, since a build uses its libraries."""
    prefix = cache / f"toolchain-{hashlib.sha256(repr(packages).encode()).hexdigest()[:8]}"
    if not (prefix / "complete").exists():
        offline.before_download("a private toolchain")
    library = cache / RATTLER.replace("==", "-")
    with making(library, progress) as draft:
        if draft:
            run_job("Installing conda's library", [*PIP, "install", "--target", draft, RATTLER], progress, PIP_REMEDY)
    with FileLock(cache / f".{prefix.name}.lock"):
        if not (prefix / "complete").exists():
            require_space(cache, DISK, "A private toolchain")
            command = [sys.executable, "-I", "-c", INSTALL, str(library), str(prefix), str(cache / "conda"), *packages]
            remedy = "Check the connection to conda-forge, then run the command again."
            run_job("Installing a private toolchain from conda-forge (once)", command, progress, remedy)
            (prefix / "complete").touch()
    return prefix
