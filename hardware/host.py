"""The host's profile: one immutable value, put together from the probes."""

import math
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import psutil

from inhouse.hardware.errors import Problem
from inhouse.hardware.gpu import Gpu
from inhouse.hardware.probes import amd, apple, cgroup, compiler, cpu, nvidia
from inhouse.hardware.programs import outside_workspace

T = TypeVar("T")
PEAK_PER_CORE = 21e9
"""The bytes a second that one core was measured to read from RAM."""
PEAK_OF_RAM = 51e9
"""The bytes a second that two channels of DDR4-3200 can deliver."""


@dataclass(frozen=True)
class Host:
    system: str
    machine: str
    cpu: cpu.Cpu
    cores: int
    """How many physical cores this process may use."""
    ram: int
    """How many bytes of RAM this process may use."""
    ram_free: int
    limits: cgroup.Limits
    gpus: tuple[Gpu, ...] = ()
    notes: tuple[str, ...] = ()
    wsl: bool = False
    glibc: tuple[int, ...] = ()
    nvcc: str = ""
    """The path of the CUDA toolkit's compiler, if that is installed."""
    hipconfig: str = ""
    """The path of ROCm's hipconfig, if that is installed."""
    nvcc_release: tuple[int, ...] = ()
    missing_for_triton: tuple[str, ...] = ()
    """What it lacks to compile a module for Python, if it has an NVIDIA card."""
    cuda_obstacle: str = ""
    """What is known to keep CUDA from a card that the probe sees, with the remedy."""
    nodes: int = 1
    """How many hosts like this one serve a model together."""

    @property
    def bandwidth(self) -> float:
        """Return the RAM's bandwidth in bytes a second.

        It is assumed, since only root can ask what memory is fitted.
        """
        return min(self.cores * PEAK_PER_CORE, PEAK_OF_RAM)

    def idle(self) -> "Host":
        """Return this host as it would be with nothing else running."""
        gpus = tuple(replace(gpu, memory_free=gpu.memory, holders=()) for gpu in self.gpus)
        return replace(self, ram_free=self.ram, gpus=gpus)


def probe(root: Path = Path("/"), environ: Mapping[str, str] = os.environ) -> Host:
    """Describe this machine, reading /proc and /sys below `root`. A probe that fails becomes a note."""
    problems: list[Problem] = []

    def tried(subject: str, run_probe: Callable[[], T], default: T) -> T:
        try:
            return run_probe()
        except Exception as error:  # Drivers and kernels answer in more ways than can be listed.
            cause = f"The probe of {subject} failed: {type(error).__name__}: {error}."
            problems.append(Problem(cause, "inhouse goes on without it. Check that /proc and /sys can be read."))
            return default

    def cards(subject: str, found: Iterator[Gpu | Problem]) -> list[Gpu]:
        items: list[Gpu | Problem] = tried(subject, lambda: list(found), [])
        problems.extend(item for item in items if isinstance(item, Problem))
        return [item for item in items if isinstance(item, Gpu)]

    gpus = cards("NVIDIA cards", nvidia.probe(environ))
    gpus += cards("AMD cards", amd.probe(root, environ)) + cards("Apple silicon", apple.probe())
    limits = tried("container limits", lambda: cgroup.probe(root), cgroup.Limits())
    processor = tried("the processor", lambda: cpu.probe(root), cpu.Cpu(platform.machine(), ()))
    memory = psutil.virtual_memory()
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    if limits.cpus is not None:
        cores = min(cores, max(1, math.floor(limits.cpus)))
    ram = min(size for size in (memory.total, limits.ram) if size is not None)
    free = min(size for size in (memory.available, limits.ram_free) if size is not None)
    nvcc = outside_workspace("nvcc") or shutil.which(root / "usr/local/cuda/bin/nvcc") or ""
    release: tuple[int, ...] = ()
    has_cuda = any(gpu.kind == "cuda" for gpu in gpus)
    if nvcc and has_cuda:
        release = tried("nvcc", lambda: _release_of(nvcc), ())
    return Host(
        system=platform.system(),
        machine=platform.machine(),
        cpu=processor,
        cores=cores,
        ram=ram,
        ram_free=free,
        limits=limits,
        gpus=tuple(
            replace(gpu, memory=min(gpu.memory, ram), memory_free=min(gpu.memory_free, free)) if gpu.shares_ram else gpu
            for gpu in gpus
        ),
        notes=tuple(f"{problem.cause} {problem.remedy}" for problem in problems),
        wsl="microsoft" in platform.release().lower(),
        glibc=tried("the C library", _glibc, ()),
        nvcc=nvcc,
        nvcc_release=release,
        cuda_obstacle=nvidia.blocked_module(root) if has_cuda else "",
        missing_for_triton=compiler.missing() if has_cuda else (),
        hipconfig=shutil.which("hipconfig") or shutil.which(root / "opt/rocm/bin/hipconfig") or "",
    )


def _release_of(nvcc: str) -> tuple[int, ...]:
    output = subprocess.run([nvcc, "--version"], capture_output=True, errors="replace", timeout=10).stdout
    found = re.search(r"release (\d+)\.(\d+)", output)
    return tuple(map(int, found.groups())) if found else ()


def _glibc() -> tuple[int, ...]:
    if platform.system() != "Linux":
        return ()
    name, version = platform.libc_ver()
    return tuple(map(int, re.findall("[0-9]+", version)[:2])) if name == "glibc" else ()
