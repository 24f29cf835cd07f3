"""Made-up hosts, for the code that decides by the host's profile."""

from inhouse.hardware.cgroup import Limits
from inhouse.hardware.cpu import Cpu
from inhouse.hardware.host import Host
from inhouse.hardware.nvidia import Gpu

GIB = 2**30


def host(ram_gib=16, cards_gib=(), cores=8, instruction_sets=("avx2",)):
    """`cards_gib` is the free memory of each card."""
    gpus = tuple(Gpu("Test card", 96 * GIB, int(free * GIB), (8, 9), "580.65") for free in cards_gib)
    ram = int(ram_gib * GIB)
    return Host("Linux", "x86_64", Cpu("Test CPU", instruction_sets), cores, ram, ram, Limits(), gpus)
