"""The devices that a llama-server sees."""

import re
from pathlib import Path

from inhouse.hardware import programs
from inhouse.hardware.errors import Problem
from inhouse.hardware.gpu import Gpu, Kind
from inhouse.models.memory import MIB
from inhouse.serving.engines.process import ask_devices

DEVICE = re.compile(r"^ +((CUDA|ROCm|MTL|Vulkan|SYCL)\d*): (.*) \((\d+) MiB, (\d+) MiB free\)$", re.MULTILINE)
KINDS: dict[str, Kind] = {"CUDA": "cuda", "ROCm": "rocm", "MTL": "metal"}
ANSWER_SECONDS = 120
OPENMP = "libgomp.so.1"
DRIVER = "libcuda.so.1"


class UnfitBuild(Problem):
    """This build cannot work on this host, though another may."""


class MissingLibrary(Problem):
    """This build will work once one of the system's packages is installed."""


def listed(server: Path) -> list[Gpu]:
    remedy = "Fix that build or remove it, or set INHOUSE_LLAMA_SERVER to another."
    result = ask_devices(str(server), [str(server), "--list-devices"], ANSWER_SECONDS, remedy)
    if result.returncode and f"{OPENMP}: cannot open" in result.stderr:
        raise MissingLibrary(f"{server.name} needs {OPENMP}.", f"Run: {programs.install_command([OPENMP])}")
    if result.returncode and f"{DRIVER}: cannot open" in result.stderr:
        raise MissingLibrary(
            f"{server.name} needs {DRIVER}, which is part of NVIDIA's driver.",
            "Install the driver's libraries for computing. In a container, set NVIDIA_DRIVER_CAPABILITIES=all.",
        )
    if result.returncode:
        raise UnfitBuild(
            f"{server} does not start: {result.stderr.strip()[-300:] or f'status {result.returncode}'}", remedy
        )
    gpus = [
        Gpu(name, int(total) * MIB, int(free) * MIB, kind=KINDS.get(backend, "vulkan"), device=device)
        for device, backend, name, total, free in DEVICE.findall(result.stdout)
        if int(total)
    ]
    # A build with two back ends lists a card twice.
    return [gpu for gpu in gpus if gpu.kind != "vulkan"] or gpus
