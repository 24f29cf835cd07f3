"""The ways in which a host can get llama-server for its GPU, best first. Nothing here touches the machine."""

from dataclasses import dataclass
from typing import Literal

from inhouse.hardware.host import Host

Backend = Literal["cuda", "rocm", "metal", "vulkan", "cpu"]
UBUNTU_24, UBUNTU_22 = (2, 38), (2, 35)
"""The glibc that a release needs, by where it was built."""
COMPILED = {(8, 6), (8, 9), (12, 0)}
"""The cards that a release has machine code for. For others it has PTX, which needs a driver as new as its CUDA."""
OLDEST_DRIVER = 525
TOOLS = ("gxx=13", "cmake", "make")
CUDA_PARTS = ("cuda-nvcc", "cuda-cudart-dev", "cuda-driver-dev", "libcublas-dev")
VULKAN_PARTS = ("shaderc", "spirv-headers", "libvulkan-headers", "libvulkan-loader")


@dataclass(frozen=True)
class Release:
    backend: Backend
    platform: str
    """As it stands in the archive's name."""


@dataclass(frozen=True)
class Build:
    backend: Backend
    toolchain: tuple[str, ...] = ()
    """Packages of conda-forge to build with, in place of the host's own compilers."""


Way = Release | Build


def ways(host: Host, backend: Backend | None = None) -> list[Way]:
    """By default for the host's best card. The CPU always gets a build, since one tuned to it is the quickest."""
    card = min(host.gpus, key=lambda gpu: gpu.integrated, default=None)
    backend = backend or (card.kind if card else "cpu")
    if backend == "cuda":
        return [*_cuda(host), *_vulkan(host)[:1] * (host.glibc >= UBUNTU_22)]
    if backend == "rocm":
        if not any(gpu.kind == "rocm" for gpu in host.gpus):
            return []
        # The release brings no ROCm of its own, so it is only for a host that has one.
        official = host.hipconfig and host.glibc >= UBUNTU_24 and host.machine == "x86_64"
        hip: list[Way] = [Release("rocm", "ubuntu-rocm-10.0-x64")] if official else []
        return [*hip, *([Build("rocm")] if host.hipconfig else []), *_vulkan(host)]
    if backend == "metal":
        return [Release("metal", "macos-arm64"), Build("metal")] if host.system == "Darwin" else []
    return _vulkan(host) if backend == "vulkan" else [Build("cpu")]


def _cuda(host: Host) -> list[Way]:
    if not (cards := [gpu for gpu in host.gpus if gpu.kind == "cuda"]):
        return []
    capabilities, driver = {gpu.compute_capability for gpu in cards}, cards[0].driver_series
    found: list[Way] = []
    if host.glibc >= UBUNTU_24:
        if host.machine == "x86_64" and driver >= (OLDEST_DRIVER if capabilities <= COMPILED else 570):
            found.append(Release("cuda", "ubuntu-cuda-12.8-x64"))
        if host.machine == "aarch64" and driver >= 580 and capabilities <= {*COMPILED, (12, 1)}:
            found.append(Release("cuda", "ubuntu-cuda-13.5-arm64"))
    if host.nvcc:
        found.append(Build("cuda"))
    if driver >= OLDEST_DRIVER:  # CUDA 12 runs on every driver since then, and knows every card up to Blackwell.
        found.append(Build("cuda", (*TOOLS, "cuda-version=12.9", *CUDA_PARTS)))
    return found


def _vulkan(host: Host) -> list[Way]:
    if host.wsl or host.system != "Linux":  # WSL2 has no usable Vulkan.
        return []
    machine = {"x86_64": ("x64", UBUNTU_22), "aarch64": ("arm64", UBUNTU_24)}.get(host.machine)
    official = [Release("vulkan", f"ubuntu-vulkan-{machine[0]}")] if machine and host.glibc >= machine[1] else []
    return [*official, Build("vulkan", (*TOOLS, *VULKAN_PARTS))]
