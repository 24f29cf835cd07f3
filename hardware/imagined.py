"""A host that is described on the command line, to plan for a machine not yet bought."""

import re
from collections.abc import Sequence
from dataclasses import replace

from inhouse.hardware.errors import UsageProblem
from inhouse.hardware.gpu import Gpu, Kind
from inhouse.hardware.host import Host
from inhouse.hardware.probes.apple import LEAST_SHARE
from inhouse.hardware.probes.cgroup import Limits
from inhouse.hardware.probes.cpu import Cpu
from inhouse.hardware.units import in_units

CORES = 8
FOR_THE_SYSTEM = 2 * 2**30
FOR_THE_DRIVER = 512 * 2**20
KINDS: dict[str, Kind] = {"cuda": "cuda", "rocm": "rocm", "metal": "metal"}
MOST_CARDS = 16


def imagine(cards: Sequence[str], ram: str | None, own_ram: int) -> Host:
    """Return an idle machine with recent cards, their driver and their toolkit.

    Each of `cards` is written like "cuda:24GiB". For a Mac, the size is all of its memory.
    """
    described = [_card(card) for card in cards]
    kinds = {kind for kind, _ in described}
    if len(kinds) > 1 or len(cards) > (1 if "metal" in kinds else MOST_CARDS):
        raise UsageProblem(
            "One engine cannot use these cards together.", f"Give up to {MOST_CARDS} cards of one kind, or one Mac."
        )
    if "metal" in kinds:
        system = "Darwin"
        machine = "arm64"
        total = described[0][1]
        if ram is not None and size_of(ram) != total:
            raise UsageProblem("A Mac's GPU and CPU have one memory.", "Leave out --ram.")
    else:
        system = "Linux"
        machine = "x86_64"
        total = own_ram if ram is None else size_of(ram)
    gpus = tuple(_gpu(kind, size) for kind, size in described)
    free = total - min(FOR_THE_SYSTEM, total // 4)
    return Host(system, machine, Cpu("CPU", ("avx2",)), CORES, total, free, Limits(), gpus, nvcc="nvcc")


def size_of(text: str) -> int:
    """Return the bytes in a size such as "24GiB". Memory is sold in powers of two, so GB means GiB."""
    found = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]{1,9})?) ?([MGT])(?:i?B)?", text.strip(), re.IGNORECASE | re.ASCII)
    if not found or not float(found[1]):
        raise UsageProblem(f"{text[:40]!r} is not a size of memory.", "Write it like 24GiB or 512MiB.")
    return int(float(found[1]) * {"M": 2**20, "G": 2**30, "T": 2**40}[found[2].upper()])


def _card(text: str) -> tuple[Kind, int]:
    kind, _, size = text.partition(":")
    if kind.lower() not in KINDS or not size:
        raise UsageProblem(f"{text[:40]!r} is not a card.", "Write it like cuda:24GiB, rocm:16GiB or metal:32GiB.")
    return KINDS[kind.lower()], size_of(size)


def _gpu(kind: Kind, size: int) -> Gpu:
    if kind == "metal":
        limit = int(size * LEAST_SHARE)
        return Gpu("Apple GPU", limit, limit, shares_ram=True, kind=kind, integrated=True)
    name = f"{in_units(size).replace('.0', '')} {'NVIDIA' if kind == 'cuda' else 'AMD'} card"
    gpu = Gpu(name, size, max(0, size - FOR_THE_DRIVER), kind=kind)
    return replace(gpu, compute_capability=(8, 9), driver="580") if kind == "cuda" else gpu
