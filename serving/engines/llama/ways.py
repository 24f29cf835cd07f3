"""The ways in which a host can get llama-server, best first. Nothing here touches the machine."""

from dataclasses import dataclass
from typing import Literal

from inhouse.hardware.host import Host

Backend = Literal["cuda", "rocm", "metal", "vulkan", "cpu"]
UBUNTU_24 = (2, 38)
"""The glibc that a release built on Ubuntu 24.04 needs."""
UBUNTU_22 = (2, 35)
"""The glibc that a release built on Ubuntu 22.04 needs."""
COMPILED = {(8, 6), (8, 9), (12, 0)}
"""The cards that a release has machine code for. For others it has PTX, which needs a driver as new as its CUDA."""
OLDEST_DRIVER = 525
TOOLS = ("gxx=13", "cmake", "make")
CUDA_PARTS = ("cuda-nvcc", "cuda-cudart-dev", "cuda-driver-dev", "cuda-nvml-dev", "libcublas-dev")
VULKAN_PARTS = ("shaderc", "spirv-headers", "libvulkan-headers", "libvulkan-loader")


@dataclass(frozen=True)
class Release:
    backend: Backend
    platform: str
    """The platform as it is written in the archive's name."""


@dataclass(frozen=True)
class Build:
    backend: Backend
    toolchain: tuple[str, ...] = ()
    """Packages of conda-forge to build with, in place of the host's own compilers."""


Way = Release | Build


def ways(host: Host, backend: Backend | None = None) -> list[Way]:
    """Return the ways to get a build for `backend`, which by default is that of the host's best card."""
    card = min(host.gpus, key=lambda gpu: gpu.integrated, default=None)
    backend = backend or (card.kind if card else "cpu")
    if backend == "cuda":
        vulkan = _vulkan(host)[:1] if host.glibc >= UBUNTU_22 else []
        return [*_cuda(host), *vulkan]
    if backend == "rocm":
        if not any(gpu.kind == "rocm" for gpu in host.gpus):
            return []
        # The release brings no ROCm of its own, so it is only for a host that has one.
        found: list[Way] = []
        if host.hipconfig:
            if host.glibc >= UBUNTU_24 and host.machine == "x86_64":
                found.append(Release("rocm", "ubuntu-rocm-10.0-x64"))
            found.append(Build("rocm"))
        return [*found, *_vulkan(host)]
    if backend == "metal":
        return [Release("metal", "macos-arm64"), Build("metal")] if host.system == "Darwin" else []
    return _vulkan(host) if backend == "vulkan" else [*_official(host, "cpu", "ubuntu"), Build("cpu")]


def _cuda(host: Host) -> list[Way]:
    cards = [gpu for gpu in host.gpus if gpu.kind == "cuda"]
    if not cards:
        return []
    capabilities = {gpu.compute_capability for gpu in cards}
    driver = cards[0].driver_series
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
    return [*_official(host, "vulkan", "ubuntu-vulkan"), Build("vulkan", (*TOOLS, *VULKAN_PARTS))]


def _official(host: Host, backend: Backend, name: str) -> list[Way]:
    """Return the release whose platform begins with `name`, if there is one for the host's processor and glibc."""
    machine = {"x86_64": ("x64", UBUNTU_22), "aarch64": ("arm64", UBUNTU_24)}.get(host.machine)
    return [Release(backend, f"{name}-{machine[0]}")] if machine and host.glibc >= machine[1] else []
