"""The processor and container probes, on /proc and /sys trees written as the kernel documents them."""

import os
import platform
from types import SimpleNamespace

import psutil
import pytest

from inhouse.hardware import host
from inhouse.hardware.gpu import Gpu
from inhouse.hardware.probes import cgroup, cpu, nvidia
from inhouse.hardware.probes.cgroup import Limits
from inhouse.hardware.units import in_units
from tests.hardware.hosts import GIB

X86 = """processor\t: 0
model name\t: AMD EPYC 9654 96-Core Processor
flags\t\t: fpu sse4_1 sse4_2 avx f16c fma fma4 avx2 avx512f avx512_vnni amx_int8 hypervisor
vmx flags\t: vnmi ept

"""
ARM = "processor\t: 0\nFeatures\t: fp asimd aes asimdhp asimddp sve sve2 sveaes i8mm bf16\nCPU part\t: 0xd4f\n\n"
V1 = "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc\n0::/"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def container(root, membership, files):
    return write(root, {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{n}": text for n, text in files.items()})


@pytest.mark.parametrize(
    ("cpuinfo", "name", "sets"),
    [
        (X86 * 2, "AMD EPYC 9654 96-Core Processor", "amx_int8 avx avx2 avx512_vnni avx512f f16c fma sse4_2"),
        (ARM * 2, platform.machine(), "asimd asimddp asimdhp bf16 i8mm sve sve2"),
    ],
    ids=["x86", "arm"],
)
def test_cpuinfo_gives_the_name_and_the_sets_that_inference_uses(tmp_path, cpuinfo, name, sets):
    assert cpu.probe(write(tmp_path, {"proc/cpuinfo": cpuinfo})) == cpu.Cpu(name, tuple(sets.split()))


def test_a_system_without_proc_has_no_sets_and_no_limits(tmp_path):
    assert (cpu.probe(tmp_path), cgroup.probe(tmp_path)) == (cpu.Cpu(platform.machine(), ()), Limits())


CONTAINERS = {
    "v2 without limits": ("0::/", {"cpu.max": "max 100000", "memory.max": "max", "memory.current": GIB}, Limits()),
    "v2 full of reclaimable cache": (
        "0::/",
        {
            "cpu.max": "150000 100000",
            "memory.max": 8 * GIB,
            "memory.current": 8 * GIB,
            "memory.stat": f"anon {GIB}\nfile {7 * GIB}\nshmem {GIB}\ninactive_file {2 * GIB}\nactive_file {4 * GIB}",
        },
        Limits(1.5, 8 * GIB, 6 * GIB),
    ),
    "v2 nested": (
        "0::/pods/pod:1/box",
        {
            "pods/cpu.max": "200000 100000",
            "pods/memory.max": 16 * GIB,
            "pods/memory.current": 15 * GIB,
            "pods/pod:1/memory.max": "max",
            "pods/pod:1/box/cpu.max": "400000 100000",
            "pods/pod:1/box/memory.max": 4 * GIB,
            "pods/pod:1/box/memory.current": GIB,
            "pods/neighbour/memory.max": GIB,
        },
        Limits(2, 4 * GIB, GIB),
    ),
    "v2 over its limit": ("0::/", {"memory.max": GIB, "memory.current": 2 * GIB}, Limits(None, GIB, 0)),
    "v1 without limits": (
        V1,
        {
            "cpu,cpuacct/docker/abc/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/docker/abc/cpu.cfs_period_us": 100000,
            "memory/docker/abc/memory.limit_in_bytes": 9223372036854771712,
        },
        Limits(),
    ),
    "v1 with its own group mounted as the root": (
        V1,
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 50000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 4 * GIB,
            "memory/memory.usage_in_bytes": 3 * GIB,
            "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {GIB}\ntotal_active_file {GIB}",
        },
        Limits(0.5, 4 * GIB, 3 * GIB),
    ),
    "no groups at all": ("", {}, Limits()),
}


@pytest.mark.parametrize(("membership", "files", "limits"), CONTAINERS.values(), ids=CONTAINERS)
def test_the_tightest_container_limit_holds(tmp_path, membership, files, limits):
    assert cgroup.probe(container(tmp_path, membership, files)) == limits


@pytest.fixture
def large_machine(monkeypatch):
    """16 cores, 32 threads, 64 GiB of which 48 are free, and no card."""
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 32 if logical else 16)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * GIB, available=48 * GIB))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(32)), raising=False)
    monkeypatch.setattr(nvidia, "probe", lambda environ: iter(()))


@pytest.mark.parametrize(
    ("files", "cores", "ram", "free"),
    [
        ({}, 16, 64, 48),
        ({"cpu.max": "250000 100000", "memory.max": 8 * GIB, "memory.current": GIB}, 2, 8, 7),
        ({"cpu.max": "10000 100000", "memory.max": 128 * GIB}, 1, 64, 48),
    ],
)
def test_the_profile_is_what_this_process_may_use(tmp_path, large_machine, files, cores, ram, free):
    profile = host.probe(container(tmp_path, "0::/", files))
    assert (profile.cores, profile.ram, profile.ram_free) == (cores, ram * GIB, free * GIB)


def test_a_process_pinned_to_some_cores_counts_only_those(tmp_path, large_machine, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2})
    assert host.probe(tmp_path).cores == 3


@pytest.mark.parametrize(
    ("files", "subject"),
    [
        ({"proc/self/cgroup": "no colons"}, "container limits"),
        ({"proc/cpuinfo/is-a-folder": ""}, "the processor"),
        ({"sys/class/kfd/kfd/topology/nodes/1/properties": "gfx_target_version many"}, "AMD cards"),
    ],
)
def test_a_probe_that_fails_becomes_a_note_and_the_others_go_on(tmp_path, large_machine, monkeypatch, files, subject):
    monkeypatch.setattr(nvidia, "probe", lambda environ: iter([Gpu("RTX", GIB, GIB)]))
    profile = host.probe(write(tmp_path, files))
    assert (len(profile.gpus), profile.cores, len(profile.notes)) == (1, 16, 1)
    assert f"probe of {subject} failed" in profile.notes[0]


@pytest.mark.parametrize(("said", "release"), [("Cuda compilation tools, release 12.0, V12.0.140", (12, 0)), ("", ())])
def test_the_release_of_the_cuda_toolkit_is_asked_of_it(tmp_path, install, monkeypatch, said, release):
    monkeypatch.setattr(nvidia, "probe", lambda environ: iter([Gpu("Card", GIB, GIB)]))
    install("nvcc", f"echo '{said}'")
    assert host.probe(tmp_path).nvcc_release == release


def test_a_gpu_that_shares_the_ram_shares_the_containers_limit(tmp_path, large_machine, monkeypatch):
    monkeypatch.setattr(nvidia, "probe", lambda environ: iter([Gpu("GB10", 64 * GIB, 48 * GIB, shares_ram=True)]))
    (gpu,) = host.probe(container(tmp_path, "0::/", {"memory.max": 8 * GIB, "memory.current": GIB})).gpus
    assert (gpu.memory, gpu.memory_free) == (8 * GIB, 7 * GIB)


@pytest.mark.parametrize(
    ("name", "peak"),
    [("GeForce RTX 4060 Ti", 288), ("GeForce RTX 4090 Laptop GPU", 576), ("NVIDIA A100-SXM4-40GB", 1555)],
)
def test_a_cards_bandwidth_is_that_of_the_longest_name_that_matches(name, peak):
    assert Gpu(name, GIB, GIB).bandwidth == peak * 1e9


@pytest.mark.parametrize(("size", "shown"), [(1, "1 KiB"), (257 * 2**20, "257 MiB"), (3 * GIB // 2, "1.5 GiB")])
def test_sizes_are_shown_in_a_fitting_unit(size, shown):
    assert in_units(size) == shown
