"""Running an engine's process. It listens on a private socket, has no network, and never outlives its parent."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2
import psutil

from inhouse.hardware import bubblewrap, scratch
from inhouse.hardware.errors import Problem
from inhouse.serving.engines.protocol import OutOfMemory
from inhouse.serving.engines.sockets import SOCKETS

LOAD_SECONDS = 1800
NO_MEMORY = re.compile(
    r"out of memory|OutOf\w*Memory|failed to allocate|unable to allocate|cannot allocate memory|bad_alloc"
    r"|insufficient memory|MemoryError|No available memory|larger than the available KV|less than desired \w+ memory",
    re.IGNORECASE,
)
KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)
"""The exit statuses of a process that the kernel has ended because the RAM ran out."""
MAC_OFFLINE = '(version 1) (allow default) (deny network-outbound (remote ip "*:*"))'
FOREIGN = ("LLAMA_", "VLLM_API_KEY", "PYTHONPATH", "PYTHONHOME")
"""The prefixes of variables that an engine does not inherit.

They were set for another program, and could turn on a server's tools, a key or a download.
"""
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "DO_NOT_TRACK": "1",
}
SPINS = "1000"
"""How often an OpenMP thread looks for work before it sleeps.

At the default of 300,000 it keeps a core from the thread that it is waiting for, whenever another program is busy.
"""


@dataclass(frozen=True)
class EngineProcess:
    name: str
    client: httpx2.AsyncClient
    log: Path

    def log_tail(self) -> str:
        """Return the last lines of the log.

        A traceback from several processes ends with the outermost, so the first error is shown too.
        """
        lines = self.log.read_text(errors="replace").splitlines() if self.log.exists() else []
        first = [line for line in lines[:-6] if re.search(r"\wError: ", line) and "WARN" not in line][:1]
        return "".join(f"\n  {line[:400]}" for line in first + lines[-6:])

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a lost connection to the engine into a Problem that quotes its log."""
        try:
            yield
        except httpx2.TransportError as error:
            raise Problem(
                f"{self.name} stopped answering.{self.log_tail()}",
                "If memory ran out, lower --context or choose a smaller model. Then run the command again.",
            ) from error


@contextlib.asynccontextmanager
async def running(
    name: str,
    command: Sequence[str | Path],
    variables: Mapping[str, str],
    *,
    network: bool = False,
    mounts: Mapping[str, str] = {},
) -> AsyncIterator[EngineProcess]:
    """Start `command`, with a socket's path as its last word, and wait until it is healthy there."""
    with scratch.folder(SOCKETS) as folder, (folder / "log").open("wb") as log:
        socket = folder / "engine.sock"
        transport = httpx2.AsyncHTTPTransport(uds=str(socket), verify=False)  # No TLS: spares loading certificates.
        with child_process([*command, socket], variables, log.fileno(), network=network, mounts=mounts) as process:
            async with httpx2.AsyncClient(transport=transport, base_url="http://engine", timeout=None) as client:
                engine = EngineProcess(name, client, folder / "log")
                try:
                    await asyncio.wait_for(_healthy(client, process), LOAD_SECONDS)
                except TimeoutError:
                    raise Problem(
                        f"{name} never became healthy in {LOAD_SECONDS} s.{engine.log_tail()}",
                        "Check that the model's disk is not stalled and that the host is not swapping.",
                    ) from None
                status = process.returncode
                if status is not None:
                    output = engine.log.read_text(errors="replace")
                    failure = OutOfMemory if status in KILLED or NO_MEMORY.search(output) else Problem
                    raise failure(
                        f"{name} exited with status {status} while loading the model.{engine.log_tail()}",
                        "If memory ran out, lower --context or choose a smaller model; inhouse doctor names one.",
                    )
                yield engine


@contextlib.contextmanager
def child_process(
    command: Sequence[str | Path],
    variables: Mapping[str, str],
    output: int,
    *,
    network: bool = False,
    mounts: Mapping[str, str] = {},
) -> Iterator["subprocess.Popen[bytes]"]:
    """Yield a process whose whole tree ends when it does, when the block does, or when this process dies in any way.

    `mounts` makes folders appear at other paths, and applies only to a process that has the `network`.
    """
    isolation = _isolation(network, mounts)
    with subprocess.Popen(
        [*isolation, *command],
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        cwd="/",
        env={**environment(), **variables},
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            if isolation[0] != sys.executable:
                _end(process)


def _isolation(network: bool, mounts: Mapping[str, str]) -> list[str]:
    """Return the start of a command that isolates a process and ties its life to this one's."""
    keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))]
    same_files = [bubblewrap.program(), "--dev-bind", "/", "/"]
    if network:  # No process namespace, since Ray's processes find each other in /proc.
        bubblewrap.require()
        return [*keeper, *same_files, *(word for at, own in mounts.items() for word in ("--ro-bind", own, at)), "--"]
    try:
        bubblewrap.require()
    except Problem:
        if sys.platform == "darwin":
            return [*keeper, "/usr/bin/sandbox-exec", "-p", MAC_OFFLINE]
        return keeper
    return [*same_files, "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent", "--"]


async def _healthy(client: httpx2.AsyncClient, process: "subprocess.Popen[bytes]") -> None:
    """Wait until the engine answers its health check, or has exited."""
    while process.poll() is None:
        with contextlib.suppress(httpx2.TransportError):
            if (await client.get("/health", timeout=5)).is_success:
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


def environment() -> dict[str, str]:
    """Return the variables that every engine gets."""
    own = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
    defaults = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}  # Cards are then numbered as the probe numbers them.
    if "OMP_WAIT_POLICY" not in own:  # A spin count would override it.
        defaults["GOMP_SPINCOUNT"] = SPINS
    return defaults | own | OFFLINE


def ask_devices(name: str, command: Sequence[str], seconds: int, remedy: str) -> "subprocess.CompletedProcess[str]":
    """Run the `command` with which an engine lists its devices. `remedy` is the advice if it cannot be run."""
    try:
        # Not in the workspace: llama-server also loads back ends from the folder that it starts in.
        return subprocess.run(
            command, capture_output=True, errors="replace", env=environment(), cwd="/", timeout=seconds
        )
    except subprocess.TimeoutExpired:
        raise Problem(
            f"{name} did not list its devices in {seconds} s.", "The GPU's driver may be stuck: reboot."
        ) from None
    except OSError as error:
        raise Problem(f"{command[0]} cannot be run: {error.strerror}.", remedy) from error
