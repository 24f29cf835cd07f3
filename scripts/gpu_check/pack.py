"""Gather what the check needs on a machine with no network: wheels, and the parts of llama.cpp that it compiles.

Usage: python -m scripts.gpu_check.pack FOLDER PYTHON_VERSION
"""

import re
import shutil
import subprocess
import sys
import tarfile
from importlib.metadata import requires
from pathlib import Path

from inhouse.hardware.host import probe
from inhouse.hardware.units import in_units
from inhouse.models.fetching.steps import PIP
from inhouse.runtime.config.paths import locate
from inhouse.runtime.display.terminal import Terminal
from inhouse.serving.engines.llama.build import LlamaCpp
from scripts.gpu_check.blank_model import TEMPLATE, VOCABULARY

MOST_BYTES = 64 * 2**20
LEFT_OUT = re.compile(r"chromadb|onnxruntime|tokenizers|.*extra ==")
"""Matches the requirements that only memory and development have."""
UNUSED = {"benches", "conversion", "docs", "examples", "gguf-py", "media", "models", "tests"}
"""The large folders of llama.cpp that its build does not read."""
PLATFORMS = ("manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(5, 32)))


def pack(folder: Path, python_version: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    packages = [
        "setuptools",
        "setuptools-scm",
        "nvidia-nvml-dev",
        *(each for each in requires("inhouse") or () if not LEFT_OUT.match(each)),
    ]
    target = [f"--python-version={python_version}", *(f"--platform={each}" for each in PLATFORMS)]
    download = [*PIP, "download", "-q", "--only-binary=:all:", "-c", "constraints.txt", "-d", folder / "wheels"]
    subprocess.run([*download, *target, *packages], check=True)

    cache = locate().cache
    tree = LlamaCpp(cache, probe()).source(Terminal())
    with tarfile.open(folder / "llama.tar.xz", "w:xz") as archive:
        for name in (*{each.name for each in tree.iterdir()} - UNUSED, VOCABULARY, TEMPLATE):
            archive.add(tree / name, (tree / name).relative_to(cache))

    tracked = subprocess.run(["git", "ls-files", "-z"], capture_output=True, text=True, check=True).stdout
    files = [*folder.rglob("*"), *map(Path, tracked.split("\0"))]
    size = sum(file.stat().st_size for file in files if file.is_file())
    print(f"The checkout and {folder} have {in_units(size)} together.")
    if size > MOST_BYTES:
        sys.exit(f"That is over {in_units(MOST_BYTES)}. Add a requirement that the check does not import to LEFT_OUT.")


if __name__ == "__main__":
    pack(Path(sys.argv[1]), sys.argv[2])
