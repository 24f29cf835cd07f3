"""Made-up hosts, for the code that decides by the host's profile."""

from inhouse.hardware.gpu import Gpu
from inhouse.hardware.host import Host
from inhouse.hardware.probes.cgroup import Limits
from inhouse.hardware.probes.cpu import Cpu

GIB = 2**30


def host(ram_gib=16, cards_gib=(), cores=8, instruction_sets=("avx2",)):
    """`cards_gib` is the free memory of each card."""
    sizes = enumerate(int(free * GIB) for free in cards_gib)
    gpus = tuple(Gpu("Test card", 96 * GIB, free, (8, 9), "580.65", device=f"CUDA{n}") for n, free in sizes)
    ram = int(ram_gib * GIB)
    return Host("Linux", "x86_64", Cpu("Test CPU", instruction_sets), cores, ram, ram, Limits(), gpus)
