"""A graphics card, as every probe describes it."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["cuda", "rocm", "metal", "vulkan"]
PEAK_GB_PER_SECOND = {
    "3060": 360,
    "3080": 760,
    "3090": 936,
    "4060": 272,
    "4060 Ti": 288,
    "4070": 504,
    "4080": 717,
    "4090": 1008,
    "4090 Laptop": 576,
    "5060 Ti": 448,
    "5070": 672,
    "5070 Ti": 896,
    "5080": 960,
    "5090": 1792,
    "T4": 320,
    "L4": 300,
    "A10": 600,
    "A6000": 768,
    "L40S": 864,
    "A100": 1555,
    "H100": 2000,
    "H200": 4800,
    "RTX PRO 6000": 1792,
    "GB10": 273,
    "Orin": 102,
    "gfx1151": 256,
    "MI300X": 5300,
    "RX 7600": 288,
    "7800 XT": 624,
    "7900 XT": 800,
    "7900 XTX": 960,
    "9060 XT": 320,
    "9070 XT": 640,
    "M1": 68,
    "M1 Pro": 200,
    "M1 Max": 400,
    "M2": 100,
    "M2 Pro": 200,
    "M2 Max": 400,
    "M3": 100,
    "M3 Pro": 150,
    "M3 Max": 300,
    "M4": 120,
    "M4 Pro": 273,
    "M4 Max": 410,
    "M5": 153,
    "M5 Pro": 307,
    "M5 Max": 460,
    "M1 Ultra": 800,
    "M2 Ultra": 800,
    "M3 Ultra": 800,
}
"""The memory bandwidth of each card, from third parties' tables.

Where a name has several versions, this is the slowest.
"""
PEAK_TERA_OPERATIONS = {
    "3060": 102,
    "3080": 238,
    "3090": 285,
    "4060": 121,
    "4060 Ti": 177,
    "4070": 233,
    "4080": 390,
    "4090": 661,
    "5060 Ti": 190,
    "5070": 247,
    "5070 Ti": 352,
    "5080": 450,
    "5090": 838,
}
"""How many trillion operations on 8-bit numbers each card is rated to do in a second, without sparsity."""


@dataclass(frozen=True)
class Holder:
    """A process that holds some of a card's memory."""

    pid: int
    memory: int


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: int
    memory_free: int
    compute_capability: tuple[int, int] = (0, 0)
    """The CUDA compute capability, which only NVIDIA's cards have."""
    driver: str = ""
    shares_ram: bool = False
    """Whether what is put on the card is taken from the host's RAM."""
    kind: Kind = "cuda"
    integrated: bool = False
    """Whether the card is part of the processor, even if the firmware has set memory aside for it."""
    holders: tuple[Holder, ...] = ()
    """The other processes that use its memory, largest first."""
    device: str = ""
    """The engine's name for it, once the engine has been asked."""

    @property
    def driver_series(self) -> int:
        series = self.driver.partition(".")[0]
        return int(series) if series.isdecimal() else 0

    @property
    def bandwidth(self) -> float:
        """Return the memory bandwidth in bytes a second.

        A card that is not in the table gets what is usual for its size.
        """
        if self._model:
            return PEAK_GB_PER_SECOND[self._model] * 1e9
        if self.kind == "metal":
            return min(max(100e9, 8 * self.memory), 400e9)
        if self.integrated:
            return 90e9
        return min(max(100e9, 28 * self.memory), 1500e9)

    @property
    def operations(self) -> float:
        """Return how many operations on 8-bit numbers the card does in a second, or 0 if that is not known."""
        return PEAK_TERA_OPERATIONS.get(self._model, 0) * 1e12

    @property
    def _model(self) -> str:
        """Return the card's key in the tables, or "" if they do not describe it."""
        known = [name for name in PEAK_GB_PER_SECOND if re.search(rf"\b{name}\b", self.name)]
        return "" if "MIG" in self.name else max(known, key=len, default="")
