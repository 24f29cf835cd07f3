"""NVIDIA cards, through NVML, as CUDA will show them to a program that is started from here."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import psutil
import pynvml

from inhouse.hardware.errors import Problem
from inhouse.hardware.gpu import Gpu, Holder

T = TypeVar("T")
VISIBLE = "CUDA_VISIBLE_DEVICES"
UNIFIED = ("GB10", "Orin", "Thor", "nvgpu")
"""The names of devices that have no memory of their own, though some drivers answer as if they had."""
REMEDIES = {
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "If this host has an NVIDIA card, run: sudo modprobe nvidia",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "The driver was probably upgraded: reboot.",
    pynvml.NVML_ERROR_NO_PERMISSION: "Give this user access to /dev/nvidia*.",
    pynvml.NVML_ERROR_OPERATING_SYSTEM: "A container or cgroup blocks it. In Docker, add: --gpus all",
    pynvml.NVML_ERROR_GPU_IS_LOST: "Reboot, and check the card's power and seating.",
}


@dataclass(frozen=True)
class _NvidiaCard:
    found: Gpu | Problem
    index: int
    ids: tuple[str, ...] = ()

    def is_named_by(self, word: str) -> bool:
        if word.isdecimal():
            return int(word) == self.index
        return bool(word) and any(name.startswith(word) for name in self.ids)


def probe(environ: Mapping[str, str]) -> Iterator[Gpu | Problem]:
    """Yield each visible NVIDIA card, and a Problem for whatever prevents the use of one."""
    try:
        pynvml.nvmlInit()
        try:
            cards = [card for index in range(pynvml.nvmlDeviceGetCount()) for card in _cards(index)]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            yield _explained("NVIDIA cards", error)
        return
    shown = _visible(cards, environ[VISIBLE]) if VISIBLE in environ else cards
    yield from (card.found for card in shown)
    if cards and not shown:
        yield Problem(f"{VISIBLE}={environ[VISIBLE]!r} hides every NVIDIA card.", "Unset it to use them.")


def blocked_module(root: Path = Path("/")) -> str:
    """Return why CUDA cannot load its kernel module in this process, with the remedy, or "" if nothing prevents it.

    CUDA loads it on first use through a set-uid program. NVML, and with it the probe, works without.
    """
    status = root / "proc/self/status"
    is_missing = (root / "dev/nvidiactl").exists() and not (root / "dev/nvidia-uvm").exists()
    if not (is_missing and status.exists() and "NoNewPrivs:\t1" in status.read_text(errors="replace")):
        return ""
    return (
        "/dev/nvidia-uvm is missing, and under NoNewPrivileges, as in inhouse's service, CUDA cannot load nvidia_uvm. "
        "Run this now and at each boot, and then start inhouse again: sudo nvidia-modprobe -u -c=0"
    )


def _visible(cards: list[_NvidiaCard], listed: str) -> list[_NvidiaCard]:
    """Return the cards that CUDA_VISIBLE_DEVICES lists, in its order.

    As in CUDA, an entry that does not name exactly one card ends the list.
    """
    shown: list[_NvidiaCard] = []
    for word in listed.split(","):
        named = [card for card in cards if card.is_named_by(word.strip())]
        if len({card.index for card in named}) != 1 or named[0] in shown:
            break
        shown.append(named[0])  # A partitioned card stands for its first slice.
    return shown


def _cards(index: int) -> list[_NvidiaCard]:
    """Return the whole card at `index`, or its MIG slices."""
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        uuid = _optional(pynvml.nvmlDeviceGetUUID, handle) or ""
        mode = _optional(pynvml.nvmlDeviceGetMigMode, handle)
        if not mode or mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
            return [_NvidiaCard(_described(handle, handle), index, (uuid,))]
        places = range(pynvml.nvmlDeviceGetMaxMigDeviceCount(handle))
        slices = filter(None, (_optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, at) for at in places))
        no_slice = Problem(
            f"NVIDIA card {index} is in MIG mode, with no slice.", "Make one with: nvidia-smi mig -cgi ID -C"
        )
        return [_NvidiaCard(_described(part, handle), index, _ids(part, uuid)) for part in slices] or [
            _NvidiaCard(no_slice, index)
        ]
    except pynvml.NVMLError as error:
        return [_NvidiaCard(_explained(f"NVIDIA card {index}", error), index)]


def _ids(part: Any, parent: str) -> tuple[str, ...]:
    """Return the names by which CUDA_VISIBLE_DEVICES can select a MIG slice."""
    place = f"{pynvml.nvmlDeviceGetGpuInstanceId(part)}/{pynvml.nvmlDeviceGetComputeInstanceId(part)}"
    return pynvml.nvmlDeviceGetUUID(part), f"MIG-{parent}/{place}", parent


def _described(handle: Any, parent: Any) -> Gpu:
    name = pynvml.nvmlDeviceGetName(handle)
    driver = pynvml.nvmlSystemGetDriverVersion()
    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(parent)
    gpu = Gpu(name, 0, 0, (major, minor), driver)
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        if memory.total and not any(mark in name for mark in UNIFIED):
            return replace(gpu, memory=memory.total, memory_free=memory.free, holders=_holders(handle))
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
            raise
    ram = psutil.virtual_memory()
    return replace(gpu, memory=ram.total, memory_free=ram.available, shares_ram=True, integrated=True)


def _holders(handle: Any) -> tuple[Holder, ...]:
    """Return the processes that use the card's memory, largest first.

    This is only for messages: WSL2 and containers list none, or no sizes, while the memory is taken all the same.
    """
    lists = (pynvml.nvmlDeviceGetComputeRunningProcesses, pynvml.nvmlDeviceGetGraphicsRunningProcesses)
    held = {each.pid: each.usedGpuMemory for ask in lists for each in _optional(ask, handle) or ()}
    return tuple(sorted((Holder(pid, size) for pid, size in held.items() if size), key=lambda each: -each.memory))


def _optional(ask: Callable[..., T], *arguments: object) -> T | None:
    """Return the answer to an NVML query, or None if the card does not give one."""
    try:
        return ask(*arguments)
    except pynvml.NVMLError:
        return None


def _explained(subject: str, error: Any) -> Problem:
    return Problem(
        f"{subject} cannot be used: {error}.", REMEDIES.get(error.value, "Check the driver with: nvidia-smi")
    )
