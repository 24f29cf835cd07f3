"""Compilers of our own from conda-forge, for a host that has a GPU's driver and nothing to build with."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from inhouse.hardware.digests import fingerprint
from inhouse.models import offline
from inhouse.models.fetching.steps import PIP, PIP_REMEDY, making, require_space, run_step
from inhouse.models.progress import Progress

RATTLER = "py-rattler==0.30.0"
"""The library that installs conda packages, so that the user needs no conda."""
INSTALL = """
import asyncio, json, os, sys
library, prefix, cache, other, *specs = sys.argv[1:]
sys.path.insert(0, library)
import rattler as r

async def main(subdir=None, system={}, seen_at=None):
    host = [r.GenericVirtualPackage(r.PackageName(n), r.Version(v), r.BuildString("0")) for n, v in system.items()]
    records = await r.solve(
        ["conda-forge"], specs, r.Gateway(cache_dir=cache), [subdir, "noarch"] if subdir else None,
        virtual_packages=host or r.VirtualPackage.detect(),
    )
    await r.install(
        records, prefix, cache, platform=r.Subdir(subdir) if subdir else None, show_progress=False,
        alternative_target_prefix=seen_at,
    )

try:
    asyncio.run(main(**json.loads(other)))
except Exception as error:
    print(f"{type(error).__name__}: {error}", flush=True)
    os._exit(1)
os._exit(0)  # Its threads can crash an orderly exit.
"""
DISK = 6 * 2**30


def toolchain(packages: Sequence[str], cache: Path, progress: Progress) -> Path:
    """Return the folder of a toolchain with `packages`, installing it on first use.

    It is made in place, since its programs hold their path. It is kept, since a build uses its libraries.
    """
    prefix = cache / f"toolchain-{fingerprint(packages)}"
    if not (prefix / "complete").exists():
        offline.before_download("a private toolchain")
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / f".{prefix.name}.lock"):
        if not (prefix / "complete").exists():
            require_space(cache, DISK, "A private toolchain")
            from_conda("a private toolchain", packages, prefix, cache, progress)
            (prefix / "complete").touch()
    return prefix


def from_conda(
    what: str, packages: Sequence[str], prefix: Path, cache: Path, progress: Progress, other: Mapping[str, object] = {}
) -> None:
    """Install `packages` from conda-forge into `prefix`.

    `other` describes another machine to install for: its `subdir`, its `system`, and where `prefix` is `seen_at`.
    """
    library = cache / RATTLER.replace("==", "-")
    with making(library, progress) as draft:
        if draft:
            run_step("Installing conda's library", [*PIP, "install", "--target", draft, RATTLER], progress, PIP_REMEDY)
    command = [sys.executable, "-I", "-c", INSTALL, *map(str, (library, prefix, cache / "conda")), json.dumps(other)]
    platform = other.get("subdir", "this platform")
    remedy = f"Check the connection to conda-forge, and that any mirror of it has {platform}. Then try again."
    run_step(f"Installing {what} from conda-forge (once)", [*command, *packages], progress, remedy)
