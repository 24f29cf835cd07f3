"""Whether a Python can compile a module in C, as Triton does when vLLM starts on a GPU.

Run by its path with any Python, this file compiles one. It needs only the standard library.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path


def missing() -> tuple[str, ...]:
    """Return which of gcc and Python.h are not there. This only looks for the files."""
    present = {"gcc": bool(_compiler()), "Python.h": (_headers() / "Python.h").exists()}
    return tuple(name for name, is_there in present.items() if not is_there)


def _compiler() -> str | None:
    """Return the compiler that Triton would take."""
    return os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")


def _headers() -> Path:
    return Path(sysconfig.get_path("include", "posix_prefix"))


def _compile() -> int:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "trial.c")
        source.write_text("#include <Python.h>\n")
        options = ["-shared", "-fPIC", f"-I{_headers()}", "-o", str(source.with_suffix(".so"))]
        return subprocess.run([_compiler() or "gcc", source, *options]).returncode


if __name__ == "__main__":
    sys.exit(_compile())
