"""Bundles with the real script and installer, and stand-ins for the Python, pip and inhouse's own wheel."""

import io
import platform
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path

from inhouse.runtime.bundle import layout
from inhouse.runtime.bundle.manifest import Manifest, ManifestItem, Platform
from inhouse.runtime.bundle.packing import wheels, writing
from tests.models.recorded_progress import RecordedProgress

HERE = Platform(platform.system(), platform.machine())
PIP = b"""
import pathlib, sys
wheel = next(word for word in sys.argv if word.endswith("inhouse.whl"))
for name, text in {"inhouse": pathlib.Path(wheel).read_text(), "python": pathlib.Path(wheel).read_text()}.items():
    (program := pathlib.Path(sys.prefix, "bin", name)).unlink(missing_ok=True)
    program.write_text(text)
    program.chmod(0o755)
"""
"""The "wheel" is a script, which becomes both the command and the Python that makes the trial."""


def python():
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'.encode()
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        info = tarfile.TarInfo("python/bin/python3")
        info.size, info.mode = len(script), 0o755
        tar.addfile(info, io.BytesIO(script))
    return data.getvalue()


def bundle(file, files=None, *, says="echo one", on=HERE, **options):
    sources = {
        "python.tar": python(),
        "installer.zip": wheels.installer(),
        "wheels/pip-0.whl": wheels._zipped({"pip/__main__.py": PIP}),
        "wheels/inhouse.whl": f"#!/bin/sh\n{says}\n".encode(),
    }
    return writing.write(file, Manifest("9.9", 1, on), sources | (files or {}), RecordedProgress(), **options)[0]


def flip(file, at):
    data = bytearray(file.read_bytes())
    data[at if isinstance(at, int) else data.rindex(at)] ^= 1
    file.write_bytes(data)


def repack(file, without=(), extra=None):
    """Its archive with other members, under a script that gives the new size."""
    data = file.read_bytes()
    with tarfile.open(fileobj=io.BytesIO(data[layout.SCRIPT_BYTES :])) as tar:
        starts = [layout.SCRIPT_BYTES + info.offset for info in tar] + [len(data) - len(layout.END)]
        kept = [
            data[a:b] for name, a, b in zip(tar.getnames(), starts, starts[1:], strict=False) if name not in without
        ]
    body = b"".join([*kept, layout.header(extra, 1) if extra else b"", layout.END])
    script = data[: layout.SCRIPT_BYTES].split(b"\n", 3)[3].rstrip(b"\n")
    script = script.replace(b"=%d\n" % len(data), b"=%d\n" % (layout.SCRIPT_BYTES + len(body)))
    file.write_bytes(layout.sealed_script(script) + body)


def link(path, target):
    return {path: ManifestItem(path, link=target)}


def key(folder, name):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", folder / name], check=True)
    return folder / name, Path(f"{folder / name}.pub")
