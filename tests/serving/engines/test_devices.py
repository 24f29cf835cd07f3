"""Which cards the engine can use. The listings are made up, in the form that its source prints."""

from dataclasses import replace

import pytest

from inhouse.hardware.errors import Problem
from inhouse.hardware.gpu import Gpu
from inhouse.hardware.probes.nvidia import blocked_module
from inhouse.serving.engines.llama.build import LlamaCpp
from inhouse.serving.engines.llama.devices import reachable
from inhouse.serving.planning.planner import usable
from tests.hardware.hosts import GIB, host

RTX = Gpu("NVIDIA GeForce RTX 4090", 24 * GIB, 14 * GIB)
RADEON = Gpu("AMD gfx1100", 16 * GIB, 15 * GIB, kind="rocm")
IGPU = Gpu("AMD gfx1103", 32 * GIB, 20 * GIB, shares_ram=True, kind="rocm", integrated=True)
CUDA = "CUDA0: NVIDIA GeForce RTX 4090 (24080 MiB, 13900 MiB free)"
VULKAN = (
    "Vulkan0: AMD Radeon 780M (RADV PHOENIX) (22000 MiB, 22000 MiB free)",
    "Vulkan1: AMD Radeon RX 7900 (RADV NAVI31) (16368 MiB, 16000 MiB free)",
)


@pytest.fixture
def reach(tmp_path, install):
    def reach(gpus, *lines):
        if lines:
            install("llama-server", "echo 'Available devices:'" + "".join(f"; echo '  {line}'" for line in lines))
        return reachable(LlamaCpp(tmp_path, replace(host(), gpus=gpus)))

    return reach


@pytest.mark.parametrize(
    ("gpus", "lines", "used"),
    [
        ((RTX, IGPU), (CUDA, VULKAN[0]), [("CUDA0", 14, False)]),
        ((RADEON, IGPU), VULKAN, [("Vulkan1", 15, False)]),
        ((IGPU,), VULKAN[:1], [("Vulkan0", 20, True)]),
        ((), ("Vulkan0: Intel(R) Graphics (8192 MiB, 4096 MiB free)",), [("Vulkan0", 4, True)]),
        ((), ("BLAS: OpenBLAS (0 MiB, 0 MiB free)",), []),
    ],
)
def test_the_engines_devices_are_matched_with_the_probes_cards(reach, gpus, lines, used):
    seen, note = reach(gpus, *lines)
    assert ([(gpu.device, gpu.memory_free / GIB, gpu.shares_ram) for gpu in usable(seen)], note) == (used, "")


@pytest.mark.parametrize(("gpu", "remedies"), [(RTX, ["engines install", "nvidia_uvm"]), (RADEON, ["mesa-vulkan"])])
def test_an_engine_that_sees_no_card_is_said_with_the_remedy(reach, gpu, remedies):
    seen, note = reach((gpu,), "(none)")
    assert seen.gpus == ()
    assert all(words in note for words in [gpu.name, "on the CPU", *remedies])


@pytest.mark.parametrize(("driver", "usable_card"), [("550.54", True), ("470.82", False)])
def test_whether_an_engine_can_be_had_for_the_card_is_known_before_anything_is_fetched(reach, driver, usable_card):
    seen, note = reach((replace(RTX, driver=driver),))
    assert (bool(seen.gpus), "Update its driver" in note) == (usable_card, not usable_card)


def test_an_engine_that_does_not_start_is_quoted(reach, install):
    install("llama-server", "echo 'libcudart.so.12: cannot open shared object file' >&2; exit 127")
    with pytest.raises(Problem, match="libcudart"):
        reach((RTX,))


@pytest.mark.parametrize(
    ("devices", "flag", "is_blamed"), [("ctl", 1, True), ("ctl", 0, False), ("ctl -uvm", 1, False), ("", 1, False)]
)
def test_a_service_that_cannot_load_cudas_module_is_told_so(tmp_path, install, devices, flag, is_blamed):
    for folder in ("dev", "proc/self"):
        (tmp_path / folder).mkdir(parents=True)
    for name in devices.split():
        (tmp_path / f"dev/nvidia{name}").touch()
    (tmp_path / "proc/self/status").write_text(f"Name:\tpython\nNoNewPrivs:\t{flag}\n")
    install("llama-server")
    _, note = reachable(LlamaCpp(tmp_path, replace(host(), gpus=(RTX,), cuda_obstacle=blocked_module(tmp_path))))
    assert ("nvidia-modprobe" in note, "engines install" in note) == (is_blamed, not is_blamed)
