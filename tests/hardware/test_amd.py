"""The AMD probe, on /sys trees with figures from public reports."""

from types import SimpleNamespace

import psutil
import pytest

from inhouse.hardware import host
from inhouse.hardware.probes import amd
from inhouse.serving.planning.planner import usable
from tests.hardware.hosts import GIB

CPU, STRIX_HALO, RADEON, PHOENIX = 0, 110501, 110000, 110003


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A card is its target and its GiB of VRAM and GTT. 100 GiB of RAM are available."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=128 * GIB, available=100 * GIB))

    def machine(*cards):
        files = {"dev/kfd": ""}
        for at, (version, vram, gtt) in enumerate([(CPU, 0, 0), *cards]):
            properties = f"gfx_target_version {version}\ndrm_render_minor {140 - at}\nunique_id {0xAB00 + at}"
            files[f"sys/class/kfd/kfd/topology/nodes/{at + 8}/properties"] = properties
            sizes = {"vram_total": vram, "vram_used": 0, "gtt_total": gtt, "gtt_used": 0}
            device = f"sys/class/drm/renderD{140 - at}/device"
            files |= {f"{device}/mem_info_{name}": int(size * GIB) for name, size in sizes.items()}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return machine


@pytest.mark.parametrize(
    ("card", "name", "free", "shares_ram"),
    [
        pytest.param((STRIX_HALO, 0.5, 96), "gfx1151", 96, True, id="an APU counts its GTT alone"),
        pytest.param((STRIX_HALO, 0.5, 108), "gfx1151", 100, True, id="GTT is no more than the RAM at hand"),
        pytest.param((STRIX_HALO, 16, 22.75), "gfx1151", 22.75, True, id="a large carve-out"),
        pytest.param((STRIX_HALO, 96, 16), "gfx1151", 96, False, id="a carve-out larger than GTT"),
        pytest.param((90012, 0.5, 8), "gfx90c", 8, True, id="a target in hex"),
        pytest.param((130500, 2, 32), "gfx1350", 32, True, id="an APU that is not in the list"),
        pytest.param((RADEON, 24, 64), "gfx1100", 24, False, id="a card never counts GTT"),
    ],
)
def test_vram_and_gtt_are_never_summed(machine, card, name, free, shares_ram):
    (gpu,) = amd.probe(machine(card), {})
    assert (gpu.name, gpu.memory_free, gpu.shares_ram) == (f"AMD {name}", free * GIB, shares_ram)


def test_a_real_card_wins_over_a_larger_igpu(machine, nvml):
    nvml()
    profile = host.probe(machine((PHOENIX, 0.5, 32), (RADEON, 16, 64)), {})
    assert (len(profile.gpus), [gpu.name for gpu in usable(profile)]) == (2, ["AMD gfx1100"])


def test_a_leftover_nvidia_driver_is_noted_and_the_card_still_found(machine, nvml):
    nvml(init=18)
    profile = host.probe(machine((RADEON, 24, 64)), {})
    assert (len(profile.gpus), ["reboot" in note for note in profile.notes]) == (1, [True])


@pytest.mark.parametrize(
    ("environ", "sizes"),
    [
        ({}, [8, 16, 24]),
        ({"HIP_VISIBLE_DEVICES": "2,0", "CUDA_VISIBLE_DEVICES": "1"}, [24, 8]),
        ({"CUDA_VISIBLE_DEVICES": "1,7,0"}, [16]),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "GPU_DEVICE_ORDINAL": "1"}, [24]),
        ({"ROCR_VISIBLE_DEVICES": "GPU-000000000000AB02"}, [16]),
    ],
)
def test_the_visible_devices(machine, environ, sizes):
    root = machine(*((RADEON, size, 64) for size in (8, 16, 24)))
    assert [gpu.memory / GIB for gpu in amd.probe(root, environ)] == sizes


def test_what_is_missing_is_noted_and_the_other_card_kept(machine):
    root = machine((RADEON, 8, 64), (RADEON, 16, 64))
    (root / "sys/class/drm/renderD139/device/mem_info_vram_total").unlink()
    (root / "dev/kfd").unlink()
    unread, kept, closed = amd.probe(root, {})
    assert ("amdgpu" in unread.remedy, kept.memory, "usermod" in closed.remedy) == (True, 16 * GIB, True)
