"""The host's profile: one immutable value, put together from the probes."""

import math
import os
import platform
from dataclasses import dataclass
from pathlib import Path

import psutil

from inhouse.hardware import cgroup, cpu, nvidia
from inhouse.hardware.errors import Problem


@dataclass(frozen=True)
class Host:
    system: str
    machine: str
    cpu: cpu.Cpu
    cores: int
    """Physical cores that this process may use."""
    ram: int
    """Bytes that this process may use."""
    ram_free: int
    limits: cgroup.Limits
    gpus: tuple[nvidia.Gpu, ...] = ()
    notes: tuple[str, ...] = ()


def probe(root: Path = Path("/")) -> Host:
    """Describe this machine, reading /proc and /sys below `root`. A failing GPU probe becomes a note."""
    notes: tuple[str, ...] = ()
    try:
        gpus = nvidia.probe()
    except Problem as problem:
        gpus, notes = (), (f"{problem.cause} {problem.remedy}",)
    limits = cgroup.probe(root)
    memory = psutil.virtual_memory()
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    if limits.cpus is not None:
        cores = min(cores, max(1, math.floor(limits.cpus)))
    return Host(
        system=platform.system(),
        machine=platform.machine(),
        cpu=cpu.probe(root),
        cores=cores,
        ram=min(size for size in (memory.total, limits.ram) if size is not None),
        ram_free=min(size for size in (memory.available, limits.ram_free) if size is not None),
        limits=limits,
        gpus=gpus,
        notes=notes,
    )


def in_units(size: int) -> str:
    """A number of bytes as people read it."""
    if size < 2**20:
        return f"{math.ceil(size / 2**10)} KiB"
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"
