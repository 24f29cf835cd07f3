"""Time making and verifying a bundle, beside copying and hashing the same file.

Usage, from the checkout: python -m scripts.measure.bundle_speed FOLDER GB...

Each size is a stored model with random bytes after its tensors. FOLDER needs room for twice the largest.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inhouse.runtime.config.paths import locate

INHOUSE = Path(sys.executable).with_name("inhouse")
HASH = "import hashlib, sys\nfor name in sys.argv[1:]: hashlib.file_digest(open(name, 'rb'), 'sha256')"
"""A program that hashes files. Some builds of sha256sum are slower than this."""


def timed(*command: object) -> tuple[float, float]:
    """Run a command, and return its seconds and the most megabytes that it held."""
    os.sync()
    started = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6


def measure(folder: Path, gigabytes: float) -> None:
    model = folder / "model.gguf"
    bundle = folder / "bundle"
    software = folder / "software"
    timed(INHOUSE, "bundle", "create", software)  # Fills the caches, and stands for the bundle's other files.
    shutil.copy(locate().models / "smollm2-135m/model.gguf", model)
    with model.open("ab") as file:
        block = os.urandom(2**24)
        while file.tell() + software.stat().st_size < gigabytes * 1e9:
            file.write(block)
    copies = folder / "copies"
    copies.mkdir()
    copying, _ = timed("sh", "-c", 'cp --reflink=never "$@" && sync', "sh", model, software, copies)
    shutil.rmtree(copies)
    hashing, _ = timed(sys.executable, "-c", HASH, model, software)
    print(f"{gigabytes:g} GB: copying {copying:.1f} s, hashing {hashing:.1f} s")
    for verb, options in (("create", ["--model", model]), ("verify", [])):
        seconds, megabytes = timed(INHOUSE, "bundle", verb, bundle, *options)
        print(f"  {verb} {seconds:.1f} s, {seconds / (copying + hashing):.2f} times both, in {megabytes:.0f} MB")


if __name__ == "__main__":
    for size in sys.argv[2:]:
        with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
            measure(Path(scratch), float(size))
