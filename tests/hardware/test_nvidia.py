from dataclasses import replace
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from inhouse.hardware import host
from inhouse.hardware.gpu import Gpu, Holder
from inhouse.hardware.probes import nvidia
from inhouse.models.catalog import lookup
from inhouse.models.metadata.geometry import estimated
from inhouse.serving.planning.planner import plan
from tests.hardware.fake_nvml import DRIVER, Card
from tests.hardware.hosts import GIB

RTX = Card("NVIDIA GeForce RTX 4090", "GPU-aa11", 24, 14, processes=((7, GIB), (4121, 9 * GIB)))
H100 = Card("NVIDIA H100 80GB HBM3", "GPU-ab22", 80, 79, (9, 0))
SLICES = (Card("H200 MIG 3g.71gb", "MIG-c3", 70, 70), Card("H200 MIG 1g.35gb", "MIG-d5", 32.5, 32.5))
H200 = Card("NVIDIA H200", "GPU-cc33", error=pynvml.NVML_ERROR_NO_PERMISSION, capability=(9, 0), slices=SLICES)


@pytest.fixture(autouse=True)
def ram(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=128 * GIB, available=100 * GIB))


def planned(root):
    entry = lookup("qwen3.8-27b")
    return plan(host.probe(root, {}), estimated(entry.shape, entry.quantisation, entry.size))


def test_every_card_is_described(nvml):
    nvml(RTX, H100)
    assert list(nvidia.probe({})) == [
        Gpu(RTX.name, 24 * GIB, 14 * GIB, (8, 9), DRIVER, holders=(Holder(4121, 9 * GIB), Holder(7, GIB))),
        Gpu(H100.name, 80 * GIB, 79 * GIB, (9, 0), DRIVER),
    ]


def test_a_host_without_the_library_simply_has_no_cards(nvml):
    nvml(RTX, init=pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)
    assert list(nvidia.probe({})) == []


@pytest.mark.parametrize(
    ("code", "remedy"), [(18, "reboot"), (9, "modprobe"), (4, "/dev/nvidia"), (17, "--gpus"), (999, "nvidia-smi")]
)
def test_a_driver_that_does_not_start_has_its_remedy(nvml, code, remedy):
    nvml(RTX, init=code)
    (problem,) = nvidia.probe({})
    assert remedy in problem.remedy


@pytest.mark.parametrize(
    "card",
    [
        Card("NVIDIA GB10", "GPU-1", error=pynvml.NVML_ERROR_NOT_SUPPORTED),
        Card("NVIDIA GB10", "GPU-1", 128, 3),
        Card("Orin (nvgpu)", "GPU-1", error=pynvml.NVML_ERROR_NOT_SUPPORTED),
        Card("A later board", "GPU-1", 0, 0),
    ],
)
def test_a_card_without_memory_of_its_own_is_one_pool_with_the_ram(nvml, tmp_path, card):
    nvml(card)
    (gpu,) = nvidia.probe({})
    assert (gpu.memory, gpu.memory_free, gpu.shares_ram) == (128 * GIB, 100 * GIB, True)
    launch = planned(tmp_path)
    assert launch.memory == launch.ram.used > launch.cards[0].budget.used > 15 * GIB


def test_a_lost_card_is_reported_and_the_others_are_kept(nvml):
    shutdowns = nvml(replace(RTX, error=pynvml.NVML_ERROR_GPU_IS_LOST), H100)
    lost, kept = nvidia.probe({})
    assert ("GPU is lost" in lost.cause, kept.name, shutdowns) == (True, H100.name, [True])


@pytest.mark.parametrize(
    ("listed", "sizes"),
    [
        (None, [24, 80, 70, 32.5]),
        ("1,0", [80, 24]),
        ("0,2,-1,1", [24, 70]),
        ("0,9,1", [24]),
        ("GPU-ab22, GPU-aa", [80, 24]),
        ("1,GPU-a", [80]),
        ("MIG-d5", [32.5]),
        ("MIG-GPU-cc33/5/0", [32.5]),
    ],
)
def test_the_visible_devices_are_resolved_as_cuda_does(nvml, listed, sizes):
    nvml(RTX, H100, H200)
    assert [gpu.memory / GIB for gpu in nvidia.probe({} if listed is None else {nvidia.VISIBLE: listed})] == sizes


@pytest.mark.parametrize("listed", ["", "-1", "GPU-zz"])
def test_hiding_every_card_is_noted(nvml, listed):
    nvml(RTX)
    (problem,) = nvidia.probe({nvidia.VISIBLE: listed})
    assert nvidia.VISIBLE in problem.cause


def test_a_partitioned_card_with_no_slice_is_noted(nvml):
    nvml(replace(H200, slices=()))
    (problem,) = nvidia.probe({})
    assert "nvidia-smi mig" in problem.remedy


@pytest.mark.parametrize("processes", [(), ((5, None),)])
def test_under_wsl_memory_that_no_listed_process_holds_is_not_planned_on(nvml, tmp_path, monkeypatch, processes):
    monkeypatch.setattr("platform.release", lambda: "6.6.87.2-microsoft-standard-WSL2")
    nvml(replace(RTX, free=19.5, processes=processes))
    (card,) = planned(tmp_path).cards
    assert (host.probe(tmp_path, {}).wsl, card.gpu.holders) == (True, ())
    assert 15 * GIB < card.budget.used <= 18.5 * GIB
