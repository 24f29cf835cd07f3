"""What llama.cpp needs beside nvcc, for a machine whose toolkit is only the compiler.

Such a machine often has cuBLAS as a Python package, for PyTorch. NVML's header is among the packed wheels.
"""

import ctypes
import os
import subprocess
import sysconfig
from pathlib import Path

import psutil

from inhouse.hardware.errors import Problem


def variables(links: Path) -> dict[str, str]:
    """Return the variables by which a build finds the missing parts. Those of the toolkit itself still come first.

    The libraries are linked into `links`, under the names that CMake looks for.
    """
    ask = ["python3", "-c", "import sys; print(*sys.path, sep='\\n')"]
    of_host = subprocess.run(ask, capture_output=True, text=True, check=True).stdout.splitlines()
    packages = [each for folder in (*of_host, sysconfig.get_path("purelib")) for each in Path(folder).glob("nvidia/*")]
    links.mkdir(exist_ok=True)
    for library in (_driver(), *(file for package in packages for file in package.glob("lib/libcublas*.so.*"))):
        for name in (library.name, library.name.partition(".so")[0] + ".so"):
            (links / name).unlink(missing_ok=True)
            (links / name).symlink_to(library)
    return {"LIB": str(links), "CPLUS_INCLUDE_PATH": os.pathsep.join(str(each / "include") for each in packages)}


def _driver() -> Path:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Problem(f"The driver's library cannot be loaded: {error}.", "Add it to LD_LIBRARY_PATH.") from error
    return next(Path(each.path) for each in psutil.Process().memory_maps() if "/libcuda.so" in each.path)
