"""What came with this inhouse, if a bundle installed it: models, engines and servers, which its users only read."""

import os
import sys
from pathlib import Path

MARK = "bundle.json"
ORGANISATION = Path("/etc/inhouse")
"""This folder has the policy for all users, which a bundle can bring."""
MANUAL = Path(__file__).resolve().parents[1] / "docs"
"""inhouse's own manual lies beside its code, in a checkout and in every installed copy."""
RELEASE = Path(sys.prefix).resolve().parent


def find(*names: str) -> Path | None:
    """Return the path of something that the bundle brought, or None if it did not or there is no bundle."""
    path = RELEASE.joinpath(*names)
    return path if (RELEASE / MARK).exists() and path.exists() else None


def offer_programs() -> None:
    """Put the bundle's ripgrep and Python on the PATH, behind any that the machine has."""
    folder = find("python", "bin")
    if folder and str(folder) not in os.get_exec_path():
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(folder)])
