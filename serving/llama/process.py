"""The life of a llama-server process."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from pathlib import Path

import httpx2
import psutil

from inhouse.hardware import bubblewrap
from inhouse.hardware.errors import Problem
from inhouse.serving.engine import OutOfMemory
from inhouse.serving.llama.client import LlamaServer

LOAD_SECONDS = 900
SOCKETS = "inhouse-engine-"
NO_MEMORY = re.compile(
    r"out of memory|OutOf\w*Memory|failed to allocate|unable to allocate|cannot allocate memory|bad_alloc"
    r"|insufficient memory|MemoryError|No available memory|available KV cache memory|less than desired \w+ memory",
    re.IGNORECASE,
)
KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)
"""How the kernel ends a process when the RAM runs out."""


@contextlib.asynccontextmanager
async def serve(server: Path, options: Sequence[str], variables: Mapping[str, str] = {}) -> AsyncIterator[LlamaServer]:
    """Start the server on a private socket, with no network, and wait until it is healthy.

    The kernel ends it when this process dies, however that happens.
    """
    bubblewrap.require()
    with _private_folder() as folder, (folder / "log").open("wb") as log:
        socket = folder / "llama.sock"
        fence = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--die-with-parent", "--"]
        process = subprocess.Popen(
            [*fence, server, *options, "--host", socket],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**environment(), **variables},
            start_new_session=True,
        )

        def last_words() -> str:
            lines = (folder / "log").read_text(errors="replace").splitlines()
            return "".join(f"\n  {line[:300]}" for line in lines[-6:])

        try:
            transport = httpx2.AsyncHTTPTransport(uds=str(socket), verify=False)  # No TLS: spares loading certificates.
            async with httpx2.AsyncClient(transport=transport, base_url="http://engine", timeout=None) as client:
                try:
                    await asyncio.wait_for(_healthy(client, process), LOAD_SECONDS)
                except TimeoutError:
                    raise Problem(
                        f"llama-server never became healthy in {LOAD_SECONDS} s.{last_words()}",
                        "Check that the model's disk is not stalled and that the host is not swapping.",
                    ) from None
                if process.returncode is not None:
                    said = (folder / "log").read_text(errors="replace")
                    raise (OutOfMemory if process.returncode in KILLED or NO_MEMORY.search(said) else Problem)(
                        f"llama-server exited with status {process.returncode} while loading the model.{last_words()}",
                        "If memory ran out, lower --context or choose a smaller model; inhouse doctor names one.",
                    )
                properties = (await client.get("/props")).json()
                yield LlamaServer(client, properties["default_generation_settings"]["n_ctx"], last_words)
        finally:
            _end(process)


async def _healthy(client: httpx2.AsyncClient, process: "subprocess.Popen[bytes]") -> None:
    while process.poll() is None:
        with contextlib.suppress(httpx2.TransportError):
            if (await client.get("/health")).is_success:
                return
        await asyncio.sleep(0.05)


def _end(process: "subprocess.Popen[bytes]") -> None:
    """Kill the namespace's first process: bubblewrap then exits only once the engine has given up its memory."""
    if process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children():
                child.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()
        process.wait()


def environment() -> dict[str, str]:
    """LLAMA_* variables set for another server could turn on its tools, a key or a download."""
    own = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} | own  # Cards are then numbered as the probe numbers them.


def socket_folders() -> list[Path]:
    return list(Path("/tmp").glob(f"{SOCKETS}*-*"))


@contextlib.contextmanager
def _private_folder() -> Iterator[Path]:
    """In /tmp whatever TMPDIR says, since a socket's path holds about 100 bytes. Sweeps up after killed runs."""
    for old in socket_folders():
        owner = old.name.split("-")[2]
        if owner.isdigit() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{SOCKETS}{os.getpid()}-", dir="/tmp", ignore_cleanup_errors=True) as name:
        yield Path(name)
