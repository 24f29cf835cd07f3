"""The Apple probe, with made-up answers from sysctl and Metal."""

import pytest

from inhouse.hardware.probes import apple
from tests.hardware.hosts import GIB

M2_MAX = {"hw.optional.arm64": "1", "hw.memsize": str(32 * GIB), "machdep.cpu.brand_string": "Apple M2 Max"}


@pytest.mark.parametrize(
    ("values", "metal", "limit", "note"),
    [
        ({"iogpu.wired_limit_mb": "0"}, 26_800_600_000, 26_800_600_000, ""),
        ({"iogpu.wired_limit_mb": "28672"}, 26_800_600_000, 28 * GIB, ""),
        ({}, 0, 22_906_492_245, "two thirds"),
        ({"sysctl.proc_translated": "1"}, GIB, GIB, "Rosetta"),
    ],
)
def test_the_limit_is_the_users_or_metals(monkeypatch, values, metal, limit, note):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr(apple, "sysctl", lambda name: (M2_MAX | values).get(name, ""))
    monkeypatch.setattr(apple, "working_set", lambda: metal)
    *problems, gpu = apple.probe()
    assert (gpu.memory, gpu.shares_ram, gpu.bandwidth) == (limit, True, 400e9)
    assert [note in problem.cause for problem in problems] == [True] * bool(note)


def test_an_intel_mac_has_no_gpu_to_use(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr(apple, "sysctl", lambda name: "")
    assert list(apple.probe()) == []
