"""A new release's first run, before it is switched to: it builds what came as source, and loads its native code."""

import shutil
import subprocess
import sys

from inhouse.hardware import bubblewrap
from inhouse.hardware.errors import Problem
from inhouse.hardware.host import Host, probe
from inhouse.models.shipped import RELEASE
from inhouse.runtime.bundle.install import SOURCE
from inhouse.runtime.display.terminal import Terminal
from inhouse.serving.engines.environments import SEES
from inhouse.serving.engines.llama.build import SERVER, LlamaCpp
from inhouse.serving.engines.llama.listing import listed
from inhouse.serving.engines.llama.ways import Build, ways

CORE = "import sqlite3, ssl, chromadb, onnxruntime, tokenizers, inhouse.runtime.cli.commands.run"


def try_out(host: Host, terminal: Terminal) -> None:
    server = RELEASE / "engines" / SERVER / SERVER
    source = RELEASE / SOURCE
    if source.exists():
        own = (way for way in ways(host) if isinstance(way, Build) and not way.toolchain)
        LlamaCpp(source, host).build(next(own, Build("cpu")), server.parent, terminal)
        shutil.rmtree(source)
    with terminal.step("Trying it out"):
        _run("inhouse", [sys.executable, "-Ic", CORE])
        _run("ripgrep", [str(RELEASE / "python/bin/rg"), "--version"])
        for engine, program in SEES.items():
            python = RELEASE / "engines" / engine / "bin/python"
            if python.exists():
                _run(engine, [str(python), "-Ic", program])
        if server.exists() and not listed(server) and host.gpus:
            terminal.note(
                f"This bundle's {SERVER} does not see the {host.gpus[0].name}, so it will use the CPU. "
                "Check the driver, or make the bundle with: --for host.json"
            )


def _run(name: str, command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, errors="replace")
    if result.returncode:
        reason = result.stderr.strip().rpartition("\n")[2][:300] or f"status {result.returncode}"
        raise Problem(f"{name} does not load: {reason}", "Install what it names, or make the bundle with --for.")


if __name__ == "__main__":
    try:
        try_out(probe(), Terminal())
        bubblewrap.offer_profile()
    except Problem as problem:
        sys.exit(str(problem))
    except KeyboardInterrupt:
        sys.exit(130)
