"""NVML's answers, made up from its documentation and from public reports. None was recorded from a card of ours."""

from dataclasses import dataclass
from types import SimpleNamespace

import pynvml
import pytest

from tests.hardware.hosts import GIB

DRIVER = "580.65.06"


@dataclass(frozen=True)
class Card:
    name: str
    uuid: str
    total: float = 0
    free: float = 0
    capability: tuple = (8, 9)
    error: int = 0
    """That asking for its memory gives."""
    slices: tuple | None = None
    processes: tuple = ()


def fail(code):
    if code:
        raise pynvml.NVMLError(code)


def _slice(card, at):
    return card.slices[at] if at < len(card.slices) else fail(pynvml.NVML_ERROR_NOT_FOUND)


def _memory(card):
    return fail(card.error) or SimpleNamespace(total=int(card.total * GIB), free=int(card.free * GIB))


@pytest.fixture
def nvml(monkeypatch):
    def fake(*cards, init=0):
        shutdowns = []
        for name, function in {
            "Init": lambda: fail(init),
            "Shutdown": lambda: shutdowns.append(True),
            "SystemGetDriverVersion": lambda: DRIVER,
            "DeviceGetCount": lambda: len(cards),
            "DeviceGetHandleByIndex": cards.__getitem__,
            "DeviceGetName": lambda card: card.name,
            "DeviceGetUUID": lambda card: card.uuid,
            "DeviceGetMemoryInfo": _memory,
            "DeviceGetCudaComputeCapability": lambda card: card.capability,
            "DeviceGetMigMode": lambda card: fail(pynvml.NVML_ERROR_NOT_SUPPORTED) if card.slices is None else [1, 1],
            "DeviceGetMaxMigDeviceCount": lambda card: 7,
            "DeviceGetMigDeviceHandleByIndex": _slice,
            "DeviceGetGpuInstanceId": lambda part: int(part.uuid[-1]),
            "DeviceGetComputeInstanceId": lambda part: 0,
            "DeviceGetComputeRunningProcesses": lambda card: [
                SimpleNamespace(pid=pid, usedGpuMemory=size) for pid, size in card.processes
            ],
            "DeviceGetGraphicsRunningProcesses": lambda card: fail(pynvml.NVML_ERROR_NOT_SUPPORTED),
        }.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", function)
        return shutdowns

    return fake
