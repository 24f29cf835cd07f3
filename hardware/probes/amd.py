"""AMD cards and APUs, from the kernel's KFD and DRM files, so that no ROCm library is needed."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from inhouse.hardware.errors import Problem
from inhouse.hardware.gpu import Gpu

GIB = 2**30
APUS = {"gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1103", *(f"gfx115{n}" for n in range(4))}
VISIBLE = (("ROCR_VISIBLE_DEVICES",), ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"))
"""The variables that hide cards, in the order in which they apply.

ROCm's runtime filters first. HIP then counts within what is left, by the first of its variables that is set.
"""


@dataclass(frozen=True)
class _AmdCard:
    found: Gpu | Problem
    uuid: str


def probe(root: Path, environ: Mapping[str, str]) -> Iterator[Gpu | Problem]:
    """Yield each visible AMD card, and a Problem for whatever prevents the use of one."""
    nodes = sorted(root.glob("sys/class/kfd/kfd/topology/nodes/*"), key=lambda node: int(node.name))
    cards = [card for node in nodes if (card := _card(root, node))]
    shown = cards
    for names in VISIBLE:
        name = next((name for name in names if name in environ), None)
        if shown and name:
            shown = _visible(shown, environ[name])
            if not shown:
                yield Problem(f"{name}={environ[name]!r} hides every AMD card.", "Unset it to use them.")
    yield from (card.found for card in shown)
    if cards and not os.access(root / "dev/kfd", os.R_OK | os.W_OK):
        yield Problem(
            "This user cannot open /dev/kfd, which ROCm needs.",
            "Run: sudo usermod -aG render,video $USER, and log in again. In Docker, add: "
            "--device /dev/kfd --device /dev/dri",
        )


def _visible(cards: list[_AmdCard], listed: str) -> list[_AmdCard]:
    """Return the cards that a variable lists. The list ends at an unknown or repeated entry."""
    names = {name: card for index, card in enumerate(cards) for name in (str(index), card.uuid)}
    shown: list[_AmdCard] = []
    for word in listed.split(","):
        card = names.get(word.strip().lower())
        if card is None or any(card is other for other in shown):
            break
        shown.append(card)
    return shown


def _card(root: Path, node: Path) -> _AmdCard | None:
    """Return the card at a node of the KFD topology, or None if that node is a CPU or is hidden."""
    try:
        words = (node / "properties").read_text().split()
    except PermissionError:  # This is how the kernel hides a card that a container was not given.
        return None
    properties = dict(zip(words[::2], words[1::2], strict=False))
    version = int(properties.get("gfx_target_version", 0))
    if not version:
        return None
    target = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
    uuid = f"gpu-{int(properties.get('unique_id', 0)):016x}"
    try:
        return _AmdCard(
            _described(root / f"sys/class/drm/renderD{properties['drm_render_minor']}/device", target), uuid
        )
    except (OSError, ValueError, KeyError) as error:
        cause = f"The memory of the AMD {target} cannot be read: {error}."
        return _AmdCard(Problem(cause, "Check that the amdgpu driver is loaded, and that /sys is mounted."), uuid)


def _described(device: Path, target: str) -> Gpu:
    vram, vram_used, gtt, gtt_used = (
        int((device / f"mem_info_{name}").read_text()) for name in ("vram_total", "vram_used", "gtt_total", "gtt_used")
    )
    product = (device / "product_name").read_text().strip() if (device / "product_name").exists() else ""
    name = f"{product or 'AMD'} {target}"
    on_a_board = any((device / mark).exists() for mark in ("mem_info_vram_vendor", "board_info"))
    integrated = target in APUS or (not on_a_board and vram <= 4 * GIB and gtt >= max(8 * GIB, 4 * vram))
    # GTT is RAM that the GPU may use. An APU computes from it or from its own carve-out, never from their sum.
    gtt_free = max(0, min(gtt - gtt_used, psutil.virtual_memory().available))
    if integrated and gtt_free > vram - vram_used:
        return Gpu(name, gtt, gtt_free, shares_ram=True, kind="rocm", integrated=True)
    return Gpu(name, vram, max(0, vram - vram_used), kind="rocm", integrated=integrated)
