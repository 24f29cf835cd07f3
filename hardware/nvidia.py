"""NVIDIA cards, through NVML."""

from dataclasses import dataclass

import psutil
import pynvml

from inhouse.hardware.errors import Problem

REMEDIES = {
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "If this host has an NVIDIA card, run: sudo modprobe nvidia",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "The driver was probably upgraded: reboot.",
    pynvml.NVML_ERROR_NO_PERMISSION: "Give this user access to /dev/nvidia*.",
}


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: int
    memory_free: int
    compute_capability: tuple[int, int]
    driver: str
    shares_ram: bool = False


def probe() -> tuple[Gpu, ...]:
    try:
        pynvml.nvmlInit()
        try:
            return tuple(_card(index) for index in range(pynvml.nvmlDeviceGetCount()))
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return ()
        remedy = REMEDIES.get(error.value, "Check the driver with: nvidia-smi")
        raise Problem(f"NVIDIA cards cannot be used: {error}.", remedy) from error


def _card(index: int) -> Gpu:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        total, free, shares_ram = memory.total, memory.free, False
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
            raise
        ram = psutil.virtual_memory()  # GB10 and Jetson have no memory of their own.
        total, free, shares_ram = ram.total, ram.available, True
    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
    name, driver = pynvml.nvmlDeviceGetName(handle), pynvml.nvmlSystemGetDriverVersion()
    return Gpu(name, total, free, (major, minor), driver, shares_ram)
