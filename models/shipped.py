"""What came with this inhouse, if a bundle installed it: models, engines and servers, which its users only read."""

import os
import sys
from pathlib import Path

MARK = "bundle.json"
RELEASE = Path(sys.prefix).resolve().parent


def find(*names: str) -> Path | None:
    path = RELEASE.joinpath(*names)
    return path if (RELEASE / MARK).exists() and path.exists() else None


def offer_programs() -> None:
    """Its ripgrep and its Python, behind any that the machine has."""
    if (folder := find("python", "bin")) and str(folder) not in os.get_exec_path():
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(folder)])
