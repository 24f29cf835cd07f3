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
NAMED = {
    "rtx3060": ("RTX 3060", "cuda:12GiB"),
    "rtx3080": ("RTX 3080", "cuda:10GiB"),
    "rtx3090": ("RTX 3090", "cuda:24GiB"),
    "rtx4060": ("RTX 4060", "cuda:8GiB"),
    "rtx4060ti": ("RTX 4060 Ti", "cuda:16GiB"),
    "rtx4070": ("RTX 4070", "cuda:12GiB"),
    "rtx4080": ("RTX 4080", "cuda:16GiB"),
    "rtx4090": ("RTX 4090", "cuda:24GiB"),
    "rtx5060ti": ("RTX 5060 Ti", "cuda:16GiB"),
    "rtx5070": ("RTX 5070", "cuda:12GiB"),
    "rtx5070ti": ("RTX 5070 Ti", "cuda:16GiB"),
    "rtx5080": ("RTX 5080", "cuda:16GiB"),
    "rtx5090": ("RTX 5090", "cuda:32GiB"),
    "rtxpro6000": ("RTX PRO 6000", "cuda:96GiB"),
    "a6000": ("RTX A6000", "cuda:48GiB"),
    "l40s": ("L40S", "cuda:45GiB"),
    "a100": ("A100", "cuda:80GiB"),
    "h100": ("H100", "cuda:80GiB"),
    "rx7900xtx": ("RX 7900 XTX", "rocm:24GiB"),
    "rx9070xt": ("RX 9070 XT", "rocm:16GiB"),
}
"""The cards that can be given by name, each with its kind and size. Of two sizes, it is the more usual."""
AMPERE = re.compile(r"RTX 30|\bA(100|6000)")
"""Matches the named cards that are too old for numbers in FP8."""


def imagine(cards: Sequence[str], ram: str | None, own_ram: int) -> Host:
    """Return an idle machine with recent cards, their driver and their toolkit.

    Each of `cards` is written like "rtx4090", "rtx4060ti:8GiB" or "cuda:24GiB". A Mac's size is all its memory.
    """
    described = [_card(card) for card in cards]
    kinds = {kind for kind, _, _ in described}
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
    gpus = tuple(_gpu(*card) for card in described)
    free = total - min(FOR_THE_SYSTEM, total // 4)
    return Host(system, machine, Cpu("CPU", ("avx2",)), CORES, total, free, Limits(), gpus, nvcc="nvcc")


def size_of(text: str) -> int:
    """Return the bytes in a size such as "24GiB". Memory is sold in powers of two, so GB means GiB."""
    found = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]{1,9})?) ?([MGT])(?:i?B)?", text.strip(), re.IGNORECASE | re.ASCII)
    if not found or not float(found[1]):
        raise UsageProblem(f"{text[:40]!r} is not a size of memory.", "Write it like 24GiB or 512MiB.")
    return int(float(found[1]) * {"M": 2**20, "G": 2**30, "T": 2**40}[found[2].upper()])


def _card(text: str) -> tuple[Kind, int, str]:
    """Return a card's kind and size, and its name if it was given by that."""
    written, _, own_size = text.partition(":")
    key = re.sub(r"[ _-]", "", written.lower())
    name, description = NAMED.get(key) or NAMED.get(f"rtx{key}", ("", text))
    kind, _, size = description.partition(":")
    if kind.lower() not in KINDS or not size:
        raise UsageProblem(
            f"{text[:40]!r} is not a card that inhouse knows.",
            f"Give --gpu for each card, like cuda:24GiB, rocm:16GiB or metal:32GiB, or as one of: {', '.join(NAMED)}",
        )
    return KINDS[kind.lower()], size_of(own_size or size), name


def _gpu(kind: Kind, size: int, name: str) -> Gpu:
    if kind == "metal":
        limit = int(size * LEAST_SHARE)
        return Gpu("Apple GPU", limit, limit, shares_ram=True, kind=kind, integrated=True)
    name = name or f"{in_units(size).replace('.0', '')} {'NVIDIA' if kind == 'cuda' else 'AMD'} card"
    gpu = Gpu(name, size, max(0, size - FOR_THE_DRIVER), kind=kind)
    if kind != "cuda":
        return gpu
    return replace(gpu, compute_capability=(8, 6) if AMPERE.search(name) else (8, 9), driver="580")
