"""The NVIDIA probe. NVML's answers are faked from its documented behaviour: none was recorded from a real card."""

from types import SimpleNamespace

import psutil
import pynvml
import pytest

from inhouse.hardware import nvidia
from inhouse.hardware.errors import Problem
from inhouse.hardware.nvidia import Gpu
from tests.hardware.hosts import GIB

DRIVER = "580.65.06"
RTX = ("NVIDIA GeForce RTX 4090", SimpleNamespace(total=24 * GIB, free=14 * GIB), (8, 9))
H100 = ("NVIDIA H100 80GB HBM3", SimpleNamespace(total=80 * GIB, free=79 * GIB), (9, 0))


@pytest.fixture
def nvml(monkeypatch):
    """A card is its name, its memory or the error code that asking for it gives, and its compute capability."""

    def fake(*cards, init=None):
        shutdowns = []

        def answer(value):
            if isinstance(value, int):
                raise pynvml.NVMLError(value)
            return value

        for name, function in {
            "nvmlInit": lambda: answer(init),
            "nvmlShutdown": lambda: shutdowns.append(True),
            "nvmlSystemGetDriverVersion": lambda: DRIVER,
            "nvmlDeviceGetCount": lambda: len(cards),
            "nvmlDeviceGetHandleByIndex": cards.__getitem__,
            "nvmlDeviceGetName": lambda card: card[0],
            "nvmlDeviceGetMemoryInfo": lambda card: answer(card[1]),
            "nvmlDeviceGetCudaComputeCapability": lambda card: card[2],
        }.items():
            monkeypatch.setattr(pynvml, name, function)
        return shutdowns

    return fake


def test_every_card_is_described(nvml):
    nvml(RTX, H100)
    assert nvidia.probe() == (
        Gpu(RTX[0], 24 * GIB, 14 * GIB, (8, 9), DRIVER),
        Gpu(H100[0], 80 * GIB, 79 * GIB, (9, 0), DRIVER),
    )


def test_a_host_without_the_library_simply_has_no_cards(nvml):
    nvml(RTX, init=pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)
    assert nvidia.probe() == ()


@pytest.mark.parametrize(("code", "remedy"), [(18, "reboot"), (9, "modprobe"), (4, "/dev/nvidia"), (999, "nvidia-smi")])
def test_a_driver_that_does_not_start_has_its_remedy(nvml, code, remedy):
    nvml(RTX, init=code)
    with pytest.raises(Problem) as raised:
        nvidia.probe()
    assert remedy in raised.value.remedy


def test_a_card_without_memory_of_its_own_is_sized_from_ram(nvml, monkeypatch):
    nvml(("NVIDIA GB10", pynvml.NVML_ERROR_NOT_SUPPORTED, (12, 1)))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=128 * GIB, available=100 * GIB))
    assert nvidia.probe() == (Gpu("NVIDIA GB10", 128 * GIB, 100 * GIB, (12, 1), DRIVER, shares_ram=True),)


def test_a_lost_card_is_reported_and_the_library_shut_down(nvml):
    shutdowns = nvml((RTX[0], pynvml.NVML_ERROR_GPU_IS_LOST, (8, 9)))
    with pytest.raises(Problem, match="GPU is lost"):
        nvidia.probe()
    assert shutdowns == [True]
